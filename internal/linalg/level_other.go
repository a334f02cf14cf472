//go:build !(amd64 || arm64) || purego

package linalg

func available() []level { return []level{plain} }
