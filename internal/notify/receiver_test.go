package notify

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
)

func TestValidate(t *testing.T) {
	var contacted atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { contacted.Store(true) }))
	defer server.Close()
	for _, c := range []struct {
		r    Receiver
		want string
	}{
		{Receiver{Webhook: server.URL}, ""},
		{Receiver{URL: "matrix://me:SECRET@" + server.Listener.Addr().String() + "/?disableTLS=yes"}, ""},
		{Receiver{URL: "smtp://me:SECRET@mail.example.com:587/?from=weir@example.com&to=noc@example.com"}, ""},
		{Receiver{Syslog: "udp://[::1]"}, ""},
		{Receiver{}, "exactly one"},
		{Receiver{File: "x", Syslog: "local"}, "exactly one"},
		{Receiver{File: "x", Headers: map[string]string{"a": "b"}}, "only for a webhook"},
		{Receiver{File: t.TempDir()}, "folder"},
		{Receiver{Webhook: "example.com/SECRET"}, "http://"},
		{Receiver{Webhook: "https://me:SECRET%zz@example.com"}, "http://"},
		{Receiver{Webhook: server.URL, Headers: map[string]string{"Key": "SECRET\r\nA: b"}}, "line break"},
		{Receiver{Webhook: server.URL, Headers: map[string]string{"Key: SECRET": ""}}, "name"},
		{Receiver{URL: "https://example.com/SECRET"}, "slack"},
		{Receiver{URL: "smtp://me:SECRET@mail.example.com/?from=weir@example.com"}, "toAddress"},
		{Receiver{URL: "smtp://me:SECRET#@%@x"}, "percent-encode"},
		{Receiver{URL: "telegram://12:SECRET@telegram"}, "telegram"},
		{Receiver{URL: "slack://SECRET"}, "slack"},
		{Receiver{Syslog: "udp://host:99999"}, "udp://HOST"},
		{Receiver{Script: "sh"}, "must exist"},
		{Receiver{Script: "receiver.go"}, "executable"},
	} {
		c.r.Name = "n"
		err := c.r.Validate()
		if (err == nil) != (c.want == "") || err != nil && (!strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "SECRET")) {
			t.Errorf("%+v: got %v, want %q", c.r, err, c.want)
		}
	}
	if contacted.Load() {
		t.Error("validation contacted a server")
	}
}

func TestFailuresShowNoSecretAndRedirectsAreNotFollowed(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/moved/SECRET":
			http.Redirect(w, r, "/fine", http.StatusTemporaryRedirect)
		case "/fine":
		default:
			http.Error(w, "bad token in "+r.URL.String(), http.StatusForbidden)
		}
	}))
	defer server.Close()
	gone := httptest.NewServer(nil)
	gone.Close()
	for _, r := range []Receiver{
		{Webhook: server.URL + "/moved/SECRET"},
		{Webhook: gone.URL + "/SECRET?key=SECRET"},
		{URL: "generic+" + server.URL + "/SECRET"},
		{URL: "generic+" + gone.URL + "/SECRET?key=SECRET"},
		{URL: "ntfy://me:SECRET@" + server.Listener.Addr().String() + "/SECRET?scheme=http"},
	} {
		r.Name = "a"
		n := quick(t, nil)
		n.SetReceivers([]Receiver{r})
		if err := n.Test(t.Context(), "a"); err == nil || strings.Contains(err.Error(), "SECRET") {
			t.Errorf("%+v: %v", r, err)
		}
	}
}
