package incident

import (
	"net/netip"
	"time"
)

// State is where an incident stands in a running daemon.
type State string

// The states.
const (
	Active State = "active"
	Ended  State = "ended"
	// Merged incidents go on as part of another, as when attacks on hosts turn out to be one on their subnet.
	Merged State = "merged"
	// Withdrawn incidents turned out to be none, or to be a side effect of an attack.
	Withdrawn State = "withdrawn"
)

// Allowlisted is the Silenced of an incident on a host that is never defended.
const Allowlisted = "allowlist"

// Verdict is what an operator says that an incident was.
type Verdict string

// The verdicts.
const (
	RealAttack Verdict = "attack"
	FalseAlarm Verdict = "false-alarm"
)

// Finding is what one kind of detection holds of an incident at present. A later finding with the
// same key replaces it.
type Finding struct {
	Key string
	// Absorbed are the keys of findings that are now part of this one.
	Absorbed []string
	// Incident has the State Active, Ended or Withdrawn.
	Incident Incident
}

// LogNote is what a log said on one topic, such as SYN cookies or server errors.
type LogNote struct {
	Topic string `json:"topic"`
	Log   string `json:"log"`
	// First and Last are when the lines were read.
	First time.Time `json:"first"`
	Last  time.Time `json:"last"`
	Count uint64    `json:"count"`
	// Line is one of the lines: valid UTF-8 with no control character, and short.
	Line string `json:"line"`
	// Hosts are the addresses that the note is about. With none, it concerns any attack.
	Hosts []netip.Prefix `json:"-"`
}

// Phase says what an event means for its incident.
type Phase string

// Start, Change and End are an attack's alerts. An Update is only stored and shown.
const (
	Start  Phase = "start"
	Change Phase = "change"
	End    Phase = "end"
	Update Phase = "update"
)

// Event is a new revision of an incident.
type Event struct {
	Phase Phase     `json:"phase"`
	Time  time.Time `json:"time"`
	// Revision counts an incident's events from 1, so that a repeated or late one can be told.
	Revision uint64 `json:"revision"`
	// Receivers are those to be alerted. An Update alerts nobody, and names those that heard of the start.
	Receivers []string `json:"receivers,omitempty"`
	Incident  Incident `json:"incident"`
}

// Alerts returns the event once for each receiver that is to hear of it.
func (e Event) Alerts() []Alert {
	if e.Phase == Update {
		return nil
	}
	alerts := make([]Alert, len(e.Receivers))
	for i, name := range e.Receivers {
		alerts[i] = Alert{name, e}
	}
	return alerts
}

// Alert is an event on its way to one receiver.
type Alert struct {
	Receiver string
	Event
}

// AlertKey names an alert.
type AlertKey struct {
	Receiver, Incident string
	Revision           uint64
}

// Key returns the alert's name.
func (a Alert) Key() AlertKey { return AlertKey{a.Receiver, a.Incident.ID, a.Revision} }
