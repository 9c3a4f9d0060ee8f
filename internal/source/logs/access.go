package logs

import (
	"bytes"
	"net/netip"
	"time"
)

// Request is a line of an access log. Its text is as the server escaped it.
type Request struct {
	Client netip.Addr
	// Second is the line's Unix time, by the server's clock.
	Second      int64
	Path, Query []byte
	Agent       []byte
	// Status is 0 if the line was cut before it, and Port if the format has none.
	Status, Port uint16
	Size         uint64
}

const (
	stampLayout = "02/Jan/2006:15:04:05 -0700"
	stampLen    = len(stampLayout)
)

// parseCommon reads the formats common, combined and vhost_combined, and ignores further fields:
//
//	[VHOST:PORT ]CLIENT IDENT USER [TIME] "METHOD TARGET VERSION" STATUS SIZE[ "REFERRER" "AGENT"]
func (p *parser) parseCommon(text []byte, r *Request) bool {
	// The user's name may hold spaces and brackets, but no bare quote.
	head, rest, _ := bytes.Cut(text, []byte(`] "`))
	if len(head) <= stampLen || len(head) == len(text) {
		return false
	}
	stamp := [stampLen]byte(head[len(head)-stampLen:])
	if stamp != p.stamp || p.second == 0 {
		at, err := time.Parse(stampLayout, string(stamp[:]))
		if err != nil {
			return false
		}
		p.stamp, p.second = stamp, at.Unix()
	}
	*r = Request{Second: p.second}

	first, head := cutWord(head)
	second, _ := cutWord(head)
	if colon := bytes.LastIndexByte(first, ':'); colon >= 0 && len(second) > 1 {
		if r.Client = address(second); r.Client.IsValid() {
			r.Port = uint16(number(first[colon+1:], 1<<16-1))
		}
	}
	if !r.Client.IsValid() {
		r.Client = address(first)
	}

	request, rest := cutQuoted(rest)
	_, target := cutWord(request)
	target, _ = cutWord(target)
	r.Path, r.Query, _ = bytes.Cut(target, []byte("?"))
	status, rest := cutWord(bytes.TrimPrefix(rest, []byte(" ")))
	size, rest := cutWord(rest)
	r.Status, r.Size = uint16(number(status, 999)), number(size, 1<<50)
	if rest, ok := bytes.CutPrefix(rest, []byte(`"`)); ok {
		_, rest = cutQuoted(rest)
		r.Agent, _ = cutQuoted(bytes.TrimPrefix(rest, []byte(` "`)))
	}
	return r.Client.IsValid()
}

// parseCaddy finds fields by their keys, at several times a JSON decoder's speed. A client cannot
// forge one: quotes in its text are escaped, and the values of its headers are arrays.
func parseCaddy(text []byte, r *Request) bool {
	head, request, ok := bytes.Cut(text, []byte(`"request":{`))
	if !ok || !bytes.Contains(head, []byte(`"logger":"http.log.access`)) {
		return false
	}
	field := func(key string) []byte {
		_, rest, _ := bytes.Cut(request, []byte(key))
		value, _ := cutQuoted(rest)
		return value
	}
	*r = Request{
		Client: address(field(`"client_ip":"`)), Agent: field(`"User-Agent":["`), Second: int64(numberAt(head, `"ts":`, 1<<40)),
		Status: uint16(numberAt(request, `"status":`, 999)), Size: numberAt(request, `"size":`, 1<<50),
	}
	if !r.Client.IsValid() {
		r.Client = address(field(`"remote_ip":"`))
	}
	r.Path, r.Query, _ = bytes.Cut(field(`"uri":"`), []byte("?"))
	return r.Client.IsValid()
}

// numberAt returns the number after the last key that has one.
func numberAt(text []byte, key string, most uint64) (n uint64) {
	for found := true; found; {
		if _, text, found = bytes.Cut(text, []byte(key)); fits(text, "0") {
			n = number(text, most)
		}
	}
	return n
}

// number reads the digits that text starts with. It returns 0 for none or too many.
func number(text []byte, most uint64) (n uint64) {
	for _, c := range text {
		if c-'0' > 9 {
			break
		}
		if n = 10*n + uint64(c-'0'); n > most {
			return 0
		}
	}
	return n
}

// cutQuoted splits text at the first quote that is not escaped.
func cutQuoted(text []byte) (inside, rest []byte) {
	for from := 0; ; {
		i := bytes.IndexByte(text[from:], '"')
		if i < 0 {
			return text, nil
		}
		inside = text[:from+i]
		if backslashes := len(inside) - len(bytes.TrimRight(inside, `\`)); backslashes%2 == 0 {
			return inside, text[from+i+1:]
		}
		from += i + 1
	}
}

func address(text []byte) netip.Addr {
	if len(text) == 0 {
		return netip.Addr{}
	}
	addr, _ := netip.ParseAddr(string(text)) // the zero Addr says it
	return addr.Unmap().WithZone("")
}
