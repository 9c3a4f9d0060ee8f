package notify

import (
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/mail"
	"strings"
	"testing"
	"time"

	"github.com/emersion/go-smtp"
)

type mailbox struct{ list[string] }

func (*mailbox) Reset()                               {}
func (*mailbox) Logout() error                        { return nil }
func (*mailbox) Mail(string, *smtp.MailOptions) error { return nil }
func (*mailbox) Rcpt(string, *smtp.RcptOptions) error { return nil }
func (m *mailbox) Data(r io.Reader) error {
	text, err := io.ReadAll(r)
	m.add(string(text))
	return err
}

func email(t *testing.T) (net.Listener, Receiver) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	t.Cleanup(func() { l.Close() })
	return l, Receiver{Name: "a", URL: "smtp://" + l.Addr().String() + "/?from=weir@example.com&to=noc@example.com"}
}

func TestEmailGoesSinglyAndThenAsADigest(t *testing.T) {
	l, r := email(t)
	box := new(mailbox)
	go smtp.NewServer(smtp.BackendFunc(func(*smtp.Conn) (smtp.Session, error) { return box, nil })).Serve(l) //nolint:errcheck // it ends with the listener
	n := quick(t, new(outbox))
	n.timing.digest = time.Hour
	n.SetReceivers([]Receiver{r})
	for id := range 500 {
		n.Send(alert("a", id, start, 1))
	}
	run(t, n)
	drained(t, n)
	n.Send(alert("a", 0, end, 2))
	check(t, n.Test(t.Context(), "a"))

	var subjects []string
	for _, text := range box.all() {
		m, err := mail.ReadMessage(strings.NewReader(text))
		check(t, err)
		subjects = append(subjects, m.Header.Get("Subject"))
	}
	if len(subjects) != 7 || n.Stats()[0].Queued != 1 {
		t.Fatalf("the end should wait for the next digest: %q", subjects)
	}
	equal(t, subjects[4:], "Attack started: syn-flood on 10.0.0.4, 54,000 packets/s, 27 Mbit/s",
		"495 attacks: 495 started, 0 changed, 0 ended", "Test alert from weir: there is no attack")
	for _, want := range []string{"Target: 10.0.0.0, tcp port 443", "Why: 7,055 hosts", "Proposed rule: drop TCP SYNs", "97%"} {
		if !strings.Contains(box.all()[0], want) {
			t.Errorf("no %q in\n%s", want, box.all()[0])
		}
	}
}

// shoutrrr's own timeout covers only the dialling.
func TestASilentMailServerTimesOut(t *testing.T) {
	_, r := email(t)
	n := quick(t, nil)
	n.timing.attempt = 50 * time.Millisecond
	n.SetReceivers([]Receiver{r})
	if err := n.Test(t.Context(), "a"); err == nil || !strings.Contains(err.Error(), "timed out") {
		t.Errorf("got %v", err)
	}
}

func TestTextFromTrafficStaysText(t *testing.T) {
	var posts list[string]
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		text, _ := io.ReadAll(r.Body)
		posts.add(string(text))
	}))
	defer server.Close()
	n := quick(t, new(outbox))
	run(t, n, Receiver{Name: "a", URL: "generic+" + server.URL})
	a := alert("a", 1, start, 1)
	a.Incident.Evidence[0].Text = "path /a_b @everyone <!channel> [x](https://evil.example) *b* _i_ `c`\nBcc: \x1b\u202e"
	n.Send(a)
	drained(t, n)
	text := posts.all()[0]
	if strings.ContainsAny(text, "@<>[]*`\x1b\u202e") || !strings.HasPrefix(text, "Attack started") || !strings.Contains(text, "/a_b") {
		t.Errorf("got %s", text)
	}
	for _, live := range []string{"://", "evil.example", "_i_", "\nBcc"} {
		if strings.Contains(text, live) {
			t.Errorf("%q is in %s", live, text)
		}
	}
}
