"""Candidate pairs from text embeddings."""
