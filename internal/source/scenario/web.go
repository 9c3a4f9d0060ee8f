package scenario

import (
	"math"
	"strconv"
	"time"

	"github.com/weir/weir/internal/traffic"
)

const (
	portHTTP  = 80
	portHTTPS = 443
	sitePages = 2000
)

var userAgents = []string{
	"Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/131.0.0.0 Safari/537.36",
	"Mozilla/5.0 (Windows NT 10.0; Win64; x64; rv:133.0) Gecko/20100101 Firefox/133.0",
	"Mozilla/5.0 (Linux; Android 10; K) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/130.0.0.0 Mobile Safari/537.36",
	"Mozilla/5.0 (iPhone; CPU iPhone OS 18_1 like Mac OS X) AppleWebKit/605.1.15 (KHTML, like Gecko) Version/18.1 Mobile/15E148 Safari/604.1",
	"Mozilla/5.0 (Macintosh; Intel Mac OS X 10_15_7) AppleWebKit/605.1.15 (KHTML, like Gecko) Version/17.6 Safari/605.1.15",
	"Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0",
	"Mozilla/5.0 (compatible; ExampleBot/2.1; +https://example.org/bot)",
	"curl/8.5.0",
}

// resource is something that a web server serves.
type resource struct {
	folder, suffix string
	name           uint64
	size           int
}

func (r resource) path() string {
	if r.name == 0 {
		return "/"
	}
	return r.folder + strconv.FormatUint(r.name, 36) + r.suffix
}

// mostPackets bounds the packets of a visit that fetches the resources, over TCP or QUIC.
func mostPackets(resources []resource) int {
	const openAndClose, eachRequest, bytesPerPacket = 20, 8, 780 // 1,200 bytes and half an ACK
	n := openAndClose
	for _, r := range resources {
		n += eachRequest + r.size/bytesPerPacket
	}
	return n
}

func (w *world) page(rank int) resource {
	r := w.resource(uint64(rank), [...]string{"/news/", "/products/", "/docs/", "/blog/"}[rank%4], "")
	if rank == 0 {
		r.name = 0
	}
	return r
}

// asset returns what a page embeds. The first few are common to the whole site.
func (w *world) asset(page, n int) resource {
	if n < 3 {
		page = 0
	}
	return w.resource(uint64(sitePages+page*16+n), "/static/", [...]string{".css", ".js", ".svg", ".jpg", ".png"}[n%5])
}

func (w *world) resource(number uint64, folder, suffix string) resource {
	h := hash(w.seed^0x5173, number)
	spread := fraction(h) + fraction(hash(h, 1)) - 1 // sizes are about log-normal
	return resource{folder, suffix, h >> 34, int(6000 * math.Exp(3.5*spread))}
}

// requestHead lacks the empty line that ends the headers.
func (w *world) requestHead(method, path, agent string) string {
	return method + " " + path + " HTTP/1.1\r\nHost: www." + w.domain + "\r\nUser-Agent: " + agent +
		"\r\nAccept: */*\r\nAccept-Encoding: gzip, deflate\r\nConnection: keep-alive\r\n"
}

func (w *world) get(path, agent string) payload {
	return literal([]byte(w.requestHead("GET", path, agent) + "\r\n"))
}

func response(status string, size int) payload {
	head := []byte("HTTP/1.1 " + status + "\r\nServer: example\r\nContent-Length: " + strconv.Itoa(size) + "\r\n\r\n")
	return payload{head: head, size: len(head) + size, fill: textFill}
}

const (
	tlsHandshake = 22
	tlsData      = 23
)

func tlsRecord(kind byte, size int) payload {
	return payload{head: be.AppendUint16([]byte{kind, 3, 3}, uint16(min(size, 1<<14))), size: 5 + size}
}

func (s *session) clientHello() payload {
	size, name := oneOf(s.dice, 517, 517, 1210), "www."+s.domain
	b := be.AppendUint16(append(make([]byte, 0, 128), tlsHandshake, 3, 1), uint16(size-5))
	b = s.appendBytes(append(be.AppendUint16(append(b, 1, 0), uint16(size-9)), 3, 3), 32)
	b = append(b, 0, 0, 4, 0x13, 1, 0x13, 2, 1, 0) // no session, two ciphers, no compression
	b = be.AppendUint16(b, uint16(size-len(b)-2))
	b = append(append(b, 0, 0, 0, byte(len(name)+5), 0, byte(len(name)+3), 0, 0, byte(len(name))), name...)
	b = be.AppendUint16(append(b, 0, 21), uint16(size-len(b)-4)) // the padding extension
	return payload{head: b, size: size, fill: zeroFill}
}

// webClient is an open connection to a web server.
type webClient struct {
	connection
	agent string
}

func (s *session) dialWeb(from, to host, port uint16) webClient {
	c := webClient{s.connection(from, to, port), userAgents[s.zipf(len(userAgents))]}
	c.open()
	if port == portHTTPS {
		c.send(client, s.clientHello())
		c.signal(server, traffic.ACK)
		c.send(server, tlsRecord(tlsHandshake, oneOf(s.dice, 240, 3100, 4200)))
		c.send(client, tlsRecord(tlsData, 75))
	}
	return c
}

func (c *webClient) fetch(r resource) {
	if c.ends[server].port == portHTTPS {
		c.exchange(tlsRecord(tlsData, c.s.between(90, 620)), tlsRecord(tlsData, r.size+180))
	} else {
		c.exchange(c.s.get(r.path(), c.agent), response("200 OK", r.size))
	}
}

func (c *connection) exchange(request, answer payload) {
	c.send(client, request)
	if c.s.chance(0.5) {
		c.signal(server, traffic.ACK)
		c.wait(c.s.during(time.Millisecond, 20*time.Millisecond))
	}
	c.send(server, answer)
	c.signal(client, traffic.ACK)
}

// browsing is visits to a site. The share hot of them is for one and the same page.
func browsing(w *world, clients, servers picker, hot float64) behaviour {
	d := newDice(w.seed, "site")
	plain, hotPage := oneOf(d, 0.3, 0.5, 0.8), d.between(1, sitePages-1)
	return behaviour{plan: func(s *session) {
		page := s.zipf(sitePages)
		if s.chance(hot) {
			page = hotPage
		}
		wanted := make([]resource, 0, 5)
		if s.chance(0.96) { // browsers also open connections that they never use
			wanted = append(wanted, w.page(page))
			cached := s.IntN(4)
			for n := range s.IntN(5) {
				wanted = append(wanted, w.asset(page, cached+n))
			}
		}
		if s.passedOver(mostPackets(wanted)) {
			return
		}
		port := uint16(portHTTPS)
		if s.chance(plain) {
			port = portHTTP
		}
		c := s.dialWeb(clients(s), servers(s), port)
		for _, r := range wanted {
			c.fetch(r)
			c.wait(s.during(0, 30*time.Millisecond))
		}
		if s.chance(0.4) {
			c.wait(5 * time.Second) // the server's keep-alive timeout
			c.close(server)
			return
		}
		c.wait(s.during(0, 500*time.Millisecond))
		c.close(client)
	}}
}

// idleConnections are websockets and kept-alive connections, which stay open for minutes and say
// next to nothing.
func idleConnections(clients, servers picker) behaviour {
	return behaviour{plan: func(s *session) {
		c := s.dialWeb(clients(s), servers(s), oneOf[uint16](s.dice, portHTTPS, portHTTPS, portHTTP))
		beats := train{count: s.between(2, 6), period: oneOf[time.Duration](s.dice, 15, 25, 30, 45) * time.Second}
		heartbeat, websocket := tlsRecord(tlsData, 19), s.chance(0.6)
		if websocket && c.ends[server].port == portHTTP {
			upgrade := s.requestHead("GET", "/live", c.agent) + "Upgrade: websocket\r\nSec-WebSocket-Version: 13\r\n\r\n"
			c.exchange(literal([]byte(upgrade)), response("101 Switching Protocols", 0))
			heartbeat = literal([]byte{0x89, 0x80, 1, 2, 3, 4})
		} else {
			c.fetch(resource{folder: "/api/", name: uint64(1000 + s.zipf(sitePages)), size: s.between(100, 1200)})
		}
		c.wait(beats.period)
		if websocket {
			c.burst(client, heartbeat, beats, 1)
		} else {
			c.probe(client, beats)
		}
		c.wait(s.during(time.Second, beats.period))
		c.close(oneOf(s.dice, client, server))
	}}
}

// parallel splits a lasting source's rate over at least n flows, and over more where one flow
// would pass fastest. It calls flow with the rate of each.
func (s *session) parallel(n int, fastest float64, flow func(rate float64)) {
	n = max(n, int(math.Ceil(s.source.rate/fastest)))
	for range n {
		flow(s.source.rate / float64(n))
	}
}

const fastestDownload = 100_000 // packets/s, about a gigabit

func downloads(clients, servers picker) behaviour {
	return behaviour{pacing: lasting, plan: func(s *session) {
		ackEvery := oneOf(s.dice, 2, 2, 4, 8) // receive offload thins acknowledgements
		s.parallel(oneOf(s.dice, 1, 1, 4), fastestDownload, func(rate float64) {
			c := s.dialWeb(clients(s), servers(s), portHTTPS)
			c.fetch(resource{size: 100_000})
			period := interval(rate * float64(ackEvery) / float64(ackEvery+1))
			c.window[client] = 24576
			c.burst(server, payload{size: c.segmentSize()}, c.untilEnd(period, period), ackEvery)
			c.close(client)
		})
	}}
}
