// Command liblrca is the shared library behind the Python package; build it
// with -buildmode=c-shared.
//
// A call names a handler and carries JSON arguments and arrays, which stay the
// caller's memory. It runs on its own goroutine while the caller polls with a
// timeout, so Python sees Ctrl-C and reports progress on its own thread.
package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"runtime/debug"
	"strings"
	"sync/atomic"
	"syscall"
	"unsafe"

	"github.com/lambdarca/lrca"
	"github.com/lambdarca/lrca/options"
)

func main() {}

// handlers return a value to send as JSON. Each file adds its own in init.
var handlers = map[string]func(*call) (any, error){}

// register adds a handler whose arguments are decoded into a T, which must have a field for each.
func register[T any](name string, handler func(*call, T) (any, error)) {
	handlers[name] = func(c *call) (any, error) {
		var arguments T
		if err := c.decode(&arguments); err != nil {
			return nil, err
		}
		return handler(c, arguments)
	}
}

type call struct {
	ctx       context.Context
	cancel    context.CancelFunc
	arguments []byte
	arrays    [][]byte
	progress  atomic.Pointer[lrca.Progress]

	done chan struct{}
	// Once done is closed, replies holds the JSON reply and then the attachments.
	replies [][]byte
}

// reply is a value, or the Python exception to raise.
type reply struct {
	Value     any    `json:"value"`
	Exception string `json:"exception,omitempty"`
	Message   string `json:"message,omitempty"`
}

// errKeyword marks arguments of the wrong name or type.
var errKeyword = errors.New("bad keyword argument")

func newCall(arguments []byte, arrays [][]byte) *call {
	c := &call{arguments: arguments, arrays: arrays, done: make(chan struct{}), replies: make([][]byte, 1)}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	return c
}

func (c *call) run(name string) {
	defer close(c.done)
	defer func() {
		if cause := recover(); cause != nil {
			c.replies[0], _ = json.Marshal(reply{Exception: "RuntimeError", Message: fmt.Sprintf("a bug in lrca: %v\n%s", cause, debug.Stack())})
		}
	}()
	value, err := handlers[name](c)
	if err == nil {
		c.replies[0], err = json.Marshal(reply{Value: value})
	}
	if err != nil {
		c.replies[0], _ = json.Marshal(reply{Exception: classifyError(err), Message: options.FormatAsKeywords(err.Error())})
	}
}

func classifyError(err error) string {
	_, system := errors.AsType[syscall.Errno](err)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return "FileNotFoundError"
	case errors.Is(err, fs.ErrExist):
		return "FileExistsError"
	case errors.Is(err, fs.ErrPermission):
		return "PermissionError"
	case system:
		return "OSError"
	case errors.Is(err, errKeyword):
		return "TypeError"
	}
	return "ValueError"
}

func (c *call) decode(into any) error {
	decoder := json.NewDecoder(bytes.NewReader(c.arguments))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(into)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("%w: %s takes %s, not %s", errKeyword, wrong.Field[strings.LastIndexByte(wrong.Field, '.')+1:], wrong.Type, wrong.Value)
	} else if err != nil {
		return fmt.Errorf("%w: %s", errKeyword, strings.TrimPrefix(err.Error(), "json: "))
	}
	return nil
}

type number interface {
	float32 | float64 | int32 | int64 | ~uint8
}

// array views the call's array i, until the call ends. An empty one is nil.
func array[T number](c *call, i int) []T {
	raw := c.arrays[i]
	if len(raw) == 0 {
		return nil
	}
	return unsafe.Slice((*T)(unsafe.Pointer(&raw[0])), len(raw)/int(unsafe.Sizeof(T(0))))
}

// attach sends back an array whose size the caller could not know.
func attach[T number](c *call, values []T) {
	c.replies = append(c.replies, unsafe.Slice((*byte)(unsafe.Pointer(unsafe.SliceData(values))), len(values)*int(unsafe.Sizeof(T(0)))))
}
