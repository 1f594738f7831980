"""Explanations for people, made on request: findings, advice, status and discovery."""
