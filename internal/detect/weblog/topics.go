package weblog

import (
	"bytes"
	"slices"

	"github.com/weir/weir/internal/source/logs"
)

type effect uint8

const (
	local      effect = iota
	routerWide        // it concerns every host behind the machine
	distress          // a web server is out of something
)

type topic struct {
	name    string
	program string
	effect  effect
	// phrase is in the program's own words, which come before any that it quotes.
	phrase string
}

const (
	serverErrors = "server-errors"
	openFiles    = "open-files"
)

var topics = []topic{
	{"syn-cookies", logs.Kernel, local, ". Sending cookies."},
	{"syn-dropped", logs.Kernel, local, ". Dropping request."},
	{"conntrack-full", logs.Kernel, routerWide, "nf_conntrack: table full"},
	{"neighbour-overflow", logs.Kernel, routerWide, "neighbor table overflow"},
	{"tcp-memory", logs.Kernel, local, "TCP: out of memory"},
	{"tcp-orphans", logs.Kernel, local, "too many orphaned sockets"},
	{"worker-connections", logs.Nginx, distress, "worker_connections are not enough"},
	{"rate-limited", logs.Nginx, local, "limiting requests"},
	{"rate-limited", logs.Nginx, local, "limiting connections"},
	{"upstream-timeout", logs.Nginx, distress, "upstream timed out"},
	{openFiles, logs.Nginx, distress, "(24: Too many open files)"},
	{openFiles, logs.Nginx, distress, "(23: Too many open files in system)"},
	{"max-request-workers", logs.Apache, distress, "server reached MaxRequestWorkers"},
	{"max-request-workers", logs.Apache, distress, "scoreboard is full"},
	{"upstream-timeout", logs.Apache, distress, "(70007)The timeout specified has expired"},
	{openFiles, logs.Apache, distress, "(24)Too many open files"},
}

func topicOf(line *logs.Line) *topic {
	if line.Program == "" {
		return nil
	}
	own := ownWords(line)
	i := slices.IndexFunc(topics, func(t topic) bool { return t.program == line.Program && bytes.Contains(own, []byte(t.phrase)) })
	if i < 0 {
		return nil
	}
	// Apache has the same words for a slow client. These codes are its proxy modules'.
	if t := &topics[i]; t.program == logs.Apache && t.name == "upstream-timeout" &&
		!slices.ContainsFunc([]string{"AH00957:", "AH01075:", "AH01102:"}, func(code string) bool { return bytes.Contains(line.Message, []byte(code)) }) {
		return nil
	}
	return &topics[i]
}

// ownWords returns the part of a message in which no client has a say.
func ownWords(line *logs.Line) []byte {
	message := line.Message
	switch line.Program {
	case logs.Nginx:
		message, _, _ = bytes.Cut(message, []byte(", client: "))
		// The cause of a failed open() follows the path, but a client cannot make that critical.
		if string(line.Level) != "crit" || !bytes.HasPrefix(message, []byte("open() ")) {
			message, _, _ = bytes.Cut(message, []byte(`"`))
		}
	case logs.Apache:
		if len(message) > len("AH00000: ") && bytes.HasPrefix(message, []byte("AH")) {
			message = message[len("AH00000: "):]
		}
		if i := bytes.IndexAny(message, `:/"'`); i >= 0 {
			message = message[:i]
		}
	}
	return message
}
