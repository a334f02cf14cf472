//go:build !purego

package linalg

func available() []level { return []level{plain, neon} }
