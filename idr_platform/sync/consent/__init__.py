"""Consent per purpose: which withdrawals are in effect, and whom they suppress."""
