package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/alecthomas/kong"
	"github.com/pelletier/go-toml/v2"
)

const maxConfigBytes = 1 << 20

// configPath is the flag --config. Its file supplies the flags that the command line leaves out.
type configPath string

// BeforeResolve is kong's hook for adding a resolver.
func (configPath) BeforeResolve(ctx *kong.Context, trace *kong.Path) error {
	c, err := readConfig(string(ctx.FlagValue(trace.Flag).(configPath)))
	if err != nil {
		return err
	}
	if command := ctx.Selected(); command != nil {
		ctx.AddResolver(c.newResolver(command.Name))
	} else {
		ctx.AddResolver(c.newLineResolver())
	}
	return nil
}

// config holds a file's values by table and flag name. Table "" is the top level, which all commands share.
type config map[string]map[string]any

// listConfigFlags returns, for each table of a configuration file, its flags by name and by alias.
var listConfigFlags = sync.OnceValue(func() map[string]map[string]*kong.Flag {
	tables := map[string]map[string]*kong.Flag{"": {}}
	for name, command := range map[string]any{"fit": &fitCommand{}, "report": &reportCommand{}, "batch": &batchCommand{}} {
		tables[name] = map[string]*kong.Flag{}
		for _, flag := range newParser(command, kong.NoDefaultHelp()).Model.Flags {
			for _, key := range append([]string{flag.Name}, flag.Aliases...) {
				if !flag.Hidden && key != "config" {
					tables[name][key], tables[""][key] = flag, flag
				}
			}
		}
	}
	return tables
})

// readConfig reads a TOML file. An empty path gives an empty configuration.
func readConfig(path string) (config, error) {
	if path == "" {
		return config{}, nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	text, err := io.ReadAll(io.LimitReader(file, maxConfigBytes+1))
	if err != nil {
		return nil, err
	}
	c, err := parseConfig(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return c, nil
}

func parseConfig(text []byte) (config, error) {
	if len(text) > maxConfigBytes || !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0 {
		return nil, fmt.Errorf("is not UTF-8 text of at most %d MB; save the TOML file as UTF-8", maxConfigBytes>>20)
	}
	var document map[string]any
	err := toml.Unmarshal([]byte(strings.NewReplacer("\ufeff", "", "\r\n", "\n", "\r", "\n").Replace(string(text))), &document)
	if syntaxError, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := syntaxError.Position()
		return nil, fmt.Errorf("line %d: %w", line, err)
	} else if err != nil {
		return nil, err
	}
	c := config{}
	for _, name := range []string{"fit", "report", "batch"} {
		if table, ok := document[name].(map[string]any); ok {
			delete(document, name)
			if err := c.addTable(name, table); err != nil {
				return nil, fmt.Errorf("[%s]: %w", name, err)
			}
		}
	}
	return c, c.addTable("", document)
}

func (c config) addTable(name string, table map[string]any) error {
	c[name] = map[string]any{}
	for _, key := range slices.Sorted(maps.Keys(table)) {
		flag := listConfigFlags()[name][strings.ReplaceAll(key, "_", "-")]
		if flag == nil {
			return fmt.Errorf("unknown key %q; keys are the long flags, without the leading dashes", key)
		}
		if c[name][flag.Name] != nil {
			return fmt.Errorf("%s is given twice, in two spellings", flag.Name)
		}
		value, err := convertValue(table[key], flag)
		if err == nil {
			err = flag.Parse(kong.Scan().PushTyped(value, kong.FlagValueToken), reflect.New(flag.Target.Type()).Elem())
		}
		if err != nil {
			return fmt.Errorf("%s: %w", key, err)
		}
		c[name][flag.Name] = value
	}
	return nil
}

// convertValue turns a TOML value into the text of the flag's argument, or a list of texts for a repeatable flag.
func convertValue(value any, flag *kong.Flag) (any, error) {
	var items []string
	switch value := value.(type) {
	case map[string]any:
		if !flag.IsMap() {
			return nil, errors.New("takes no table")
		}
		for key, item := range value {
			items = append(items, fmt.Sprint(key, "=", item))
		}
	case []any:
		for i, item := range value {
			items = append(items, fmt.Sprint(item))
			value[i] = items[i]
		}
		if flag.IsSlice() {
			return value, nil
		}
		if flag.Target.Kind() == reflect.String {
			return nil, errors.New("takes one value, not an array")
		}
	default:
		return fmt.Sprint(value), nil
	}
	return strings.Join(items, ","), nil
}

// newResolver gives a command the values of its own table, and else those of the top level.
func (c config) newResolver(command string) kong.ResolverFunc {
	return func(_ *kong.Context, _ *kong.Path, flag *kong.Flag) (any, error) {
		if value, ok := c[command][flag.Name]; ok {
			return value, nil
		}
		return c[""][flag.Name], nil
	}
}

// newLineResolver gives a line of a batch what fit would get, except the output.
func (c config) newLineResolver() kong.ResolverFunc {
	return func(ctx *kong.Context, path *kong.Path, flag *kong.Flag) (any, error) {
		if flag.Name == "output" {
			return nil, nil
		}
		return c.newResolver("fit")(ctx, path, flag)
	}
}
