"""The HTTP server: event collector, vendor webhooks, profile API, registry API and explorer."""
