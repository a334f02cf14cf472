package options

// Output says which existing files the command and the Python package may replace.
type Output struct {
	Overwrite bool `json:"overwrite" help:"Replace an existing file even if it is of another kind than the output. An input is never replaced."`
}
