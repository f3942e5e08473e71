//go:build wasip1

// A Proxy-Wasm filter with Go's own runtime, which asks more of WASI than the ABI lists.
// It declares ABI 0.2.0, as the Go SDK does, and reports what it can reach in a header.
package main

import (
	"crypto/rand"
	"fmt"
	"os"
	"runtime"
	"time"
	"unsafe"
)

//go:wasmimport env proxy_get_header_map_value
func getHeader(kind uint32, name string, value, size unsafe.Pointer) uint32

//go:wasmimport env proxy_add_header_map_value
func addHeader(kind uint32, name, value string) uint32

// The gateway writes here, so the collector must leave it alone.
var room []byte

//go:wasmexport proxy_abi_version_0_2_0
func version() {}

//go:wasmexport proxy_on_memory_allocate
func allocate(size uint32) *byte {
	room = make([]byte, size)
	return &room[0]
}

//go:wasmexport proxy_on_request_headers
func onRequestHeaders(context, count, hasEnded uint32) uint32 {
	var value, size uint32
	getHeader(0, ":path", unsafe.Pointer(&value), unsafe.Pointer(&size))
	path := string(room)
	if path == "/go?panic" {
		panic("as asked")
	}
	fmt.Println("seen", path)
	runtime.GC()
	time.Sleep(time.Millisecond)
	_, fileError := os.ReadFile("ordergate.toml")
	random, _ := rand.Read(make([]byte, 8))
	report := fmt.Sprint(path, " file:", fileError == nil, " environment:", len(os.Environ()), " random:", random)
	addHeader(0, "x-go", report)
	return 0
}

func main() {}
