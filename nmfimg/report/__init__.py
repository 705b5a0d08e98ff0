"""Logs, tables and figures, as text or bytes. Only the figures need matplotlib."""
