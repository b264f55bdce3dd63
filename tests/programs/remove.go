// Removes the file that it is given.
package main

import "os"

func main() {
	if err := os.Remove(os.Args[1]); err != nil {
		panic(err)
	}
}
