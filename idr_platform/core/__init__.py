"""Table schemas, value normalisation, factorisation and the HTTP client."""
