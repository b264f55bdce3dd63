// Calls from Go into C, and into libc's name service.
package main

// #include <unistd.h>
// static int has_session(void) { return getsid(0) >= 0; }
import "C"

import (
	"fmt"
	"os"
	"os/user"
	"syscall"
)

func main() {
	root, err := user.LookupId("0")
	fmt.Println(C.has_session(), root.Username, err, syscall.Setgid(os.Getgid()))
}
