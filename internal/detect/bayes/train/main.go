// Command train rebuilds the shipped Bayes model and its reference units from generated traffic,
// in the current folder.
package main

import (
	"encoding/json"
	"log"
	"os"
)

func main() {
	write("model.json", train)
	write("reference.json", reference)
}

func write[T any](path string, build func() (T, error)) {
	value, err := build()
	if err != nil {
		log.Fatal(err)
	}
	text, err := json.Marshal(value)
	if err != nil {
		log.Fatal(err)
	}
	if err := os.WriteFile(path, append(text, '\n'), 0o644); err != nil {
		log.Fatal(err)
	}
}
