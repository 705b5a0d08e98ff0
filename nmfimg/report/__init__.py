"""Logs, tables and figures, as text or bytes. Only `figures` needs matplotlib."""
