// Files, goroutines, signals, a socket and a child.
package main

import (
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"syscall"
	"time"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func main() {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGUSR1)
	syscall.Kill(os.Getpid(), syscall.SIGUSR1)
	fmt.Println(<-signals, syscall.Setgid(os.Getgid()))

	fmt.Println(os.WriteFile("file", []byte("written"), 0o600), string(must(os.ReadFile("file"))))
	fmt.Println(len(must(os.ReadDir("."))), os.Remove("file"))

	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	go func() {
		peer := must(listener.Accept())
		time.Sleep(time.Millisecond)
		runtime.GC()
		peer.Write([]byte("served"))
		peer.Close()
	}()
	fmt.Println(string(must(io.ReadAll(must(net.Dial("tcp", listener.Addr().String()))))))
	fmt.Print(string(must(exec.Command("/bin/echo", "child").Output())))
}
