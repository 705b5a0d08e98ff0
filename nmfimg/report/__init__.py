"""Logs, tables and figures, as text or bytes. Only `figures` loads matplotlib."""
