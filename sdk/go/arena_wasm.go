package weir

import (
	"slices"
	"strings"
	"sync"
	"unsafe"
)

// Lists cross the boundary in memory that the collector never sees.
//
// The host asks for that memory at moments when the guest may not call it back. If it came from the
// heap, a collection could start then, read the clock, and trap. So it comes from an arena, whose
// allocator neither allocates nor yields, and each list is copied once between there and the heap.

const firstChunk = 1 << 18

var arena struct {
	start, next, end uint32
	// Until the packages are initialised, requests are the WASI adapter's, which keeps what it gets.
	ready bool
	sync.Mutex
}

func init() { arena.ready = true }

//go:linkname sbrk runtime.sbrk
func sbrk(size uintptr) unsafe.Pointer

//go:wasmimport wasi_snapshot_preview1 adapter_monotonic_clock_set_paused
func pauseClock(paused bool)

// The host never resizes a list of UTF-8 or of anything else.
//
//go:wasmexport cabi_realloc
//go:nosplit
func allocate(_, _, _, size uint32) uint32 {
	if !arena.ready {
		return uint32(uintptr(sbrk(uintptr(size))))
	}
	size = (size + 7) &^ 7
	if size >= arena.end-arena.next {
		// The chunk that is left may be in use. Doubling bounds the waste.
		chunk := max(firstChunk, 2*size, 2*(arena.end-arena.start))
		pauseClock(true)
		arena.start = uint32(uintptr(sbrk(uintptr(chunk))))
		pauseClock(false)
		arena.next, arena.end = arena.start, arena.start+chunk
	}
	arena.next += size
	return arena.next - size
}

// borrow lends the arena to one call of the host. Use it as `defer giveBack(borrow())`.
func borrow() (mark uint32) {
	arena.Lock()
	return arena.next
}

func giveBack(mark uint32) {
	arena.next = max(mark, arena.start)
	arena.Unlock()
}

// list is laid out as the canonical ABI has it, as is every type in one.
type list[T any] struct{ address, length uint32 }

type text = list[byte]

func at[T any](address uint32) *T { return (*T)(unsafe.Add(nil, address)) }

func place[T any](value T) uint32 { return lower([]T{value}).address }

// view is good until the arena is given back.
func (l list[T]) view() []T {
	if l.length == 0 {
		return []T{}
	}
	return unsafe.Slice(at[T](l.address), l.length)
}

func lift[T any](l list[T]) []T { return slices.Clone(l.view()) }

func liftText(t text) string { return string(t.view()) }

func liftEach[T, U any](l list[T], lift func(T) U) []U { return each(l.view(), lift) }

func lower[T any](items []T) list[T] {
	var item T
	l := list[T]{allocate(0, 0, 0, uint32(len(items))*uint32(unsafe.Sizeof(item))), uint32(len(items))}
	copy(l.view(), items)
	return l
}

// The host traps on a string that is not UTF-8.
func lowerText(s string) text { return lower([]byte(strings.ToValidUTF8(s, "\uFFFD"))) }

func lowerEach[T, U any](items []T, lowerOne func(T) U) list[U] { return lower(each(items, lowerOne)) }

func each[T, U any](items []T, convert func(T) U) []U {
	converted := make([]U, len(items))
	for index, item := range items {
		converted[index] = convert(item)
	}
	return converted
}
