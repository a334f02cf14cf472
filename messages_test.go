package lrca

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/lambdarca/lrca/options"
)

// Library strings name options as package options describes, so that each front end can translate them.
func TestLibraryMessagesNameNoFlags(t *testing.T) {
	flag, untranslated := regexp.MustCompile(`(^|[^-\w])--[a-z]`), regexp.MustCompile(`\b(Fit|Input|SED|Pupil|Output)Options\.[A-Z]`)
	files, optionNames := token.NewFileSet(), 0
	err := filepath.WalkDir(".", func(path string, _ fs.DirEntry, err error) error {
		if slashed := filepath.ToSlash(path); slashed == "cmd/lrca" || slashed == "internal/batch" || slashed == "internal/survey" { // only the command runs these
			return fs.SkipDir
		}
		if err != nil || filepath.Ext(path) != ".go" || strings.HasSuffix(path, "_test.go") {
			return err
		}
		file, err := parser.ParseFile(files, path, nil, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		for node := range ast.Preorder(file) {
			if literal, ok := node.(*ast.BasicLit); ok {
				optionNames += len(untranslated.FindAllString(literal.Value, -1))
				if flag.MatchString(literal.Value) || untranslated.MatchString(options.FormatAsFlags(literal.Value)) {
					t.Errorf("%s names a flag or an unknown option: %s", files.Position(literal.Pos()), literal.Value)
				}
			}
		}
		return nil
	})
	if err != nil || optionNames == 0 {
		t.Fatalf("found %d names of options: %v", optionNames, err)
	}
}
