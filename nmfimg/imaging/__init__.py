"""Files to pixels and back. Nothing here knows how a matrix is factored."""
