// Command train rebuilds the shipped Bayes model from generated traffic.
package main

import (
	"encoding/json"
	"flag"
	"log"
	"os"
)

func main() {
	out := flag.String("o", "model.json", "file to write")
	flag.Parse()
	model, err := train()
	if err != nil {
		log.Fatal(err)
	}
	text, err := json.Marshal(model)
	if err != nil {
		log.Fatal(err)
	}
	if err := os.WriteFile(*out, append(text, '\n'), 0o644); err != nil {
		log.Fatal(err)
	}
}
