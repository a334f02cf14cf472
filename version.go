package lrca

// release is also the Python package's version: pyproject.toml reads it here.
const release = "0.2.0"

// Version returns the release of lrca, as CHANGELOG.md numbers it.
func Version() string { return release }
