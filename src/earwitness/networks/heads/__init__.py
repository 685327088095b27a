"""Trainable networks that turn encoder layers into scores or embeddings."""
