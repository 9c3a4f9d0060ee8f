package agent

import (
	"net/netip"
	"time"

	"github.com/weir/weir/internal/agent/bus"
	"github.com/weir/weir/internal/agent/roster"
	"github.com/weir/weir/internal/config"
	"github.com/weir/weir/internal/defend"
	"github.com/weir/weir/internal/detect/bayes"
	"github.com/weir/weir/internal/detect/judge"
	"github.com/weir/weir/internal/flow"
	"github.com/weir/weir/internal/incident"
	"github.com/weir/weir/internal/meter"
	"github.com/weir/weir/internal/rule/mine"
	"github.com/weir/weir/internal/store"
)

// docs/agents.md says who sends each of these, and who listens.
var (
	summaries    = bus.Topic[summary]{Name: "summary"}
	baselines    = bus.Topic[map[netip.Prefix][]byte]{Name: "baselines"}
	findings     = bus.Topic[incident.Finding]{Name: "finding"}
	restarts     = bus.Topic[string]{Name: "restart"}
	logNotes     = bus.Topic[logNote]{Name: "log-note"}
	proposals    = bus.Topic[proposal]{Name: "proposal"}
	defences     = bus.Topic[defend.Report]{Name: "defence"}
	events       = bus.NewJournal[incident.Event]("incident")
	storedEvents = bus.Topic[storedEvent]{Name: "stored"}
	captures     = bus.Topic[captureChunk]{Name: "capture", Codec: bus.Gob}
	samples      = bus.Topic[sampleRun]{Name: "samples", Codec: bus.Gob}
	examples     = bus.Topic[exampleSet]{Name: "examples"}
	verdicts     = bus.Topic[string]{Name: "verdict"}
	lessons      = bus.Topic[[]bayes.Lesson]{Name: "lessons"}
	models       = bus.Topic[[]byte]{Name: "model"}
	newSettings  = bus.Topic[settings]{Name: "settings", Codec: bus.Gob}

	askSettings       = bus.Query[bool, settings]{Name: "settings", Codec: bus.Gob}
	askCapture        = bus.Query[captureSettings, bus.None]{Name: "capture"}
	askRules          = bus.Query[mine.Problem, []incident.Rule]{Name: "rules", Codec: bus.Gob}
	askDefender       = bus.Query[defend.Request, defend.Answer]{Name: "defender"}
	askActive         = bus.Query[bus.None, []incident.Event]{Name: "active"}
	askBaselines      = bus.Query[netip.Prefix, baselinePage]{Name: "baselines"}
	askModel          = bus.Query[bus.None, []byte]{Name: "model"}
	askRollBack       = bus.Query[bus.None, store.Model]{Name: "roll-back"}
	askDetectorFlush  = bus.Query[bus.None, bus.None]{Name: "flush.detector"}
	askArchivistFlush = bus.Query[bus.None, bus.None]{Name: "flush.archivist"}
)

// summary is a sensor's totals so far, and its traffic since the last summary.
type summary struct {
	Records    uint64             `json:"records"`
	Packets    uint64             `json:"packets"`
	Bytes      uint64             `json:"bytes"`
	PPS        uint64             `json:"pps"`
	BPS        uint64             `json:"bps"`
	Interfaces []roster.Interface `json:"interfaces"`
	Baselines  int                `json:"baselines"`
	Finished   bool               `json:"finished"`
	Pressures  []judge.Pressure   `json:"pressures"`
	// Traffic adds up, across summaries and across sensors.
	Traffic []store.Rollup `json:"traffic"`
}

type logNote struct {
	incident.LogNote
	Hosts []netip.Prefix `json:"hosts"`
}

// proposal is the rules of the finding with that key.
type proposal struct {
	Key   string          `json:"key"`
	Rules []incident.Rule `json:"rules"`
}

// storedEvent follows the archivist's attempt to store an event. Known says that it had it already.
type storedEvent struct {
	incident.Event
	Known bool `json:"known"`
}

type captureChunk struct {
	Incident string
	Pcapng   []byte
}

// sampleRun is consecutive packets to one target, of which those with Signals are the incident's.
// With no Incident, it is from a quiet period.
type sampleRun struct {
	Incident string
	Packets  []meter.Observation
	Signals  flow.Set
}

type exampleSet struct {
	Incident string          `json:"incident"`
	Examples []bayes.Example `json:"examples"`
}

type baselinePage struct {
	Baselines map[netip.Prefix][]byte `json:"baselines"`
	Next      netip.Prefix            `json:"next"`
}

// settings is the configuration, with what it leaves to the machine filled in.
type settings struct {
	config.Config
	// Own are the own networks in force, Machine all this machine's addresses, and Local those on the captured interfaces.
	Own, Machine, Local []netip.Prefix
}

type captureSettings struct {
	Interfaces  []string `json:"interfaces"`
	Promiscuous bool     `json:"promiscuous"`
}

// patience is how long an agent waits for another's answer.
const patience = 10 * time.Second
