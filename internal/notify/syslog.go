package notify

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/weir/weir/internal/incident"
)

type address struct{ network, address string }

// syslogAddresses returns where to dial, in the order to try.
func syslogAddresses(setting string) ([]address, error) {
	if setting == "local" {
		return sockets("/dev/log", "/var/run/syslog", "/var/run/log"), nil
	}
	u, err := url.Parse(setting)
	switch {
	case err != nil:
	case u.Scheme == "unix" && u.Host == "" && u.Path != "":
		return sockets(u.Path), nil
	case (u.Scheme == "udp" || u.Scheme == "tcp") && u.Hostname() != "" && len(u.Path) <= 1:
		port := u.Port()
		if port == "" {
			port = "514"
		}
		if n, err := strconv.ParseUint(port, 10, 16); err == nil && n > 0 {
			return []address{{u.Scheme, net.JoinHostPort(u.Hostname(), port)}}, nil
		}
	}
	return nil, fmt.Errorf("syslog must be %q, udp://HOST[:PORT], tcp://HOST[:PORT] or unix:///PATH", "local")
}

func sockets(paths ...string) (addresses []address) {
	for _, path := range paths {
		addresses = append(addresses, address{"unixgram", path}, address{"unix", path})
	}
	return addresses
}

func (r Receiver) writeSyslog(ctx context.Context, events []incident.Event) error {
	addresses, err := syslogAddresses(r.Syslog)
	if err != nil {
		return err
	}
	var failures []error
	for _, a := range addresses {
		conn, err := new(net.Dialer).DialContext(ctx, a.network, a.address)
		if err != nil {
			failures = append(failures, err)
			continue
		}
		defer context.AfterFunc(ctx, func() { conn.Close() })()
		_, err = io.WriteString(conn, syslogLine(&events[0], a.network))
		return errors.Join(err, conn.Close())
	}
	return failures[0]
}

// syslogLine is in the form of RFC 5424 for a remote server, and as syslog(3) writes it for a local one.
func syslogLine(e *incident.Event, network string) string {
	const daemon, warning, notice = 3 << 3, 4, 5
	priority := daemon | notice
	if e.Phase == incident.Start || e.Phase == incident.Change {
		priority = daemon | warning
	}
	inc := &e.Incident
	text := subject(e)
	if e.Phase != testPhase {
		fields, words := defenceInBrief(e)
		text += fmt.Sprintf(" [phase=%s incident=%s revision=%d target=%s peak_pps=%d peak_bps=%d%s]%s",
			e.Phase, inc.ID, e.Revision, inc.Target, inc.PeakPPS, inc.PeakBPS, fields, words)
	}
	text = oneLine(text, 800)
	if network == "tcp" || network == "unix" {
		text += "\n"
	}
	if strings.HasPrefix(network, "unix") {
		return fmt.Sprintf("<%d>%s weir[%d]: %s", priority, time.Now().Format(time.Stamp), os.Getpid(), text)
	}
	host, _ := os.Hostname() // the RFC's dash stands for none
	return fmt.Sprintf("<%d>1 %s %s weir %d %s - %s", priority, e.Time.UTC().Format("2006-01-02T15:04:05.000000Z"),
		cmp.Or(host, "-"), os.Getpid(), e.Phase, text)
}
