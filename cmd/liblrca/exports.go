package main

// #include <stdint.h>
import "C"

import (
	"context"
	"encoding/json"
	"runtime/cgo"
	"slices"
	"time"
	"unsafe"

	"github.com/lambdarca/lrca"
)

// span is an array as the caller lists it.
type span struct {
	data  *byte
	bytes uint64
}

func newModelHandle(m *lrca.Model) uintptr { return uintptr(cgo.NewHandle(m)) }

func lookupModel(handle uintptr) *lrca.Model { return cgo.Handle(handle).Value().(*lrca.Model) }

// lrca_start begins a call, and also finishes it if it is quick. The arrays must outlive it.
//
//export lrca_start
func lrca_start(name, arguments *C.char, spans unsafe.Pointer, count, quick C.int) C.uintptr_t {
	arrays := make([][]byte, count)
	for i, s := range unsafe.Slice((*span)(spans), count) {
		arrays[i] = unsafe.Slice(s.data, s.bytes)
	}
	c := newCall([]byte(C.GoString(arguments)), arrays)
	if handler := C.GoString(name); quick != 0 {
		c.run(handler)
	} else {
		go c.run(handler)
	}
	return C.uintptr_t(cgo.NewHandle(c))
}

// lrca_wait returns the number of replies, or 0 if the call is still running after the given time.
//
//export lrca_wait
func lrca_wait(handle C.uintptr_t, milliseconds C.int) C.int {
	c := cgo.Handle(handle).Value().(*call)
	select {
	case <-c.done:
		return C.int(len(c.replies))
	case <-time.After(time.Duration(milliseconds) * time.Millisecond):
		return 0
	}
}

// lrca_read copies what fits of a reply, or for a negative index of the latest progress, and returns its length.
//
//export lrca_read
func lrca_read(handle C.uintptr_t, index C.int, dst unsafe.Pointer, capacity C.int64_t) C.int64_t {
	c := cgo.Handle(handle).Value().(*call)
	var data []byte
	if index >= 0 {
		data = c.replies[index]
	} else if p := c.progress.Load(); p != nil {
		data, _ = json.Marshal([]any{p.Stage, p.Done, p.Total})
	}
	copy(unsafe.Slice((*byte)(dst), capacity), data)
	return C.int64_t(len(data))
}

// lrca_free releases a model, or stops a call, waits for it and releases it.
//
//export lrca_free
func lrca_free(handle C.uintptr_t) {
	if c, ok := cgo.Handle(handle).Value().(*call); ok {
		c.cancel()
		<-c.done
	}
	cgo.Handle(handle).Delete()
}

// lrca_draw is the fast path for a few stamps, with the arrays of the call "draw". It
// returns 0 on failure or if a target has flags, and that call then says why.
//
//export lrca_draw
func lrca_draw(request, positions, wavelengths, photons, out unsafe.Pointer) C.int {
	defer func() { _ = recover() }() // a panic returns 0 too
	r := (*drawRequest)(request)
	list, err := r.targets(unsafe.Slice((*float64)(positions), r.Targets*targetLen),
		unsafe.Slice((*float64)(wavelengths), r.Nodes), unsafe.Slice((*float32)(photons), r.Photons))
	if err != nil || slices.ContainsFunc(r.classify(list), func(f lrca.Flags) bool { return f != 0 }) {
		return 0
	}
	if r.model().DrawAll(context.Background(), unsafe.Slice((*float32)(out), r.Targets*r.Size*r.Size), list, r.options()) != nil {
		return 0
	}
	return 1
}
