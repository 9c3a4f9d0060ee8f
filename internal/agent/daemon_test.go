package agent

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/weir/weir/internal/agent/bus"
	"github.com/weir/weir/internal/incident"
	"github.com/weir/weir/internal/source/capture"
	"github.com/weir/weir/internal/source/scenario"
)

func flood(t *testing.T) *capture.Reader {
	path, _ := generate(t, "syn-flood", scenario.Options{Seed: 1})
	return open(t, path)
}

const alertFile = "receivers: [{name: file, file: alerts.jsonl}]\n"

func (r *rig) waitForAlerts(phases ...string) {
	r.t.Helper()
	r.waitFor(fmt.Sprint("the alerts ", phases), func() bool {
		text, _ := os.ReadFile(filepath.Join(r.dir, "alerts.jsonl"))
		return !slices.ContainsFunc(phases, func(p string) bool { return !strings.Contains(string(text), `"phase":"`+p+`"`) })
	})
}

func TestEveryAgentComesBackFromAPanic(t *testing.T) {
	frames := flood(t)
	poison := bus.Topic[int]{Name: "poison"}
	r := newRig(t, frames, alertFile)
	for _, s := range r.shells {
		poison.Handle(s.inbox, func(int) error { panic("poisoned") })
	}
	check(t, poison.Publish(r.bus, 1))
	if incidents := r.start().finish(); len(incidents) != 1 || incidents[0].Severity != incident.Attack || len(incidents[0].Rules) == 0 {
		t.Errorf("got %+v", incidents)
	}
	r.waitForAlerts("start", "end")
	agents := r.status().Agents
	for _, a := range agents {
		r.waitFor(a.Role, func() bool { a = r.agent(a.Role); return a.Running && a.Restarts > 0 })
	}
	if len(agents) != 11 {
		t.Errorf("%d agents", len(agents))
	}
}

func TestJournalRecoversWhatTheArchivistMissed(t *testing.T) {
	frames := flood(t)
	r := newRig(t, frames, alertFile)
	lost := incident.Event{Phase: incident.End, Revision: 2, Receivers: []string{"file"}, Incident: incident.Incident{ID: "lost", State: incident.Ended}}
	check(t, events.Keep(r.bus, lost))
	for _, s := range r.shells { // as if the process had died
		for len(s.inbox.Messages) > 0 {
			<-s.inbox.Messages
		}
	}
	r.start().finish()
	_, err := r.Store.Incident(t.Context(), "lost")
	check(t, err)
	r.waitFor("its alert", func() bool {
		text, _ := os.ReadFile(filepath.Join(r.dir, "alerts.jsonl"))
		return strings.Count(string(text), `"id":"lost"`) == 1
	})
}

func TestVerdictLeadsToPromotionAndRollback(t *testing.T) {
	frames := flood(t)
	r := newRig(t, frames, "").start()
	id := r.finish()[0].ID
	judge := func(v incident.Verdict, counter string) {
		check(t, r.Store.Judge(t.Context(), "test", id, v, ""))
		r.Judged(t.Context(), id)
		r.waitFor(counter, func() bool { return r.agent("trainer").Counters[counter] == 1 })
	}
	judge(incident.RealAttack, "promotions")
	judge(incident.FalseAlarm, "rejections") // it would have to unlearn SYN floods
	if active, err := r.Store.ActiveModel(t.Context()); err != nil || active.Version != 1 {
		t.Errorf("model %d is active: %v", active.Version, err)
	}
	if active, err := r.RollBack(t.Context()); err != nil || active.Version != 0 {
		t.Errorf("rolled back to model %d: %v", active.Version, err)
	}
	r.waitFor("the monitor to hear of both", func() bool { return r.agent("monitor").Counters["messages"] == 2 })
	if a := r.agent("monitor"); !a.Healthy {
		t.Errorf("got %+v", a)
	}
}

func TestReloadAppliesEditsAndRefusesMistakes(t *testing.T) {
	path, _ := generate(t, "download", scenario.Options{Seed: 1})
	halfway, edited := make(chan bool), make(chan bool)
	var once sync.Once
	r := newRig(t, watched{open(t, path), func(f capture.Frame) {
		if f.Time > scenario.Epoch+int64(15*time.Second) {
			once.Do(func() { close(halfway); <-edited })
		}
	}}, "").start()
	<-halfway

	for yaml, want := range map[string]string{"treshold: 1\n": "weir.yaml:2: treshold", "api: {listen: '127.0.0.1:1'}\n": "api.listen cannot change"} {
		r.write(yaml)
		if err := r.Reload(t.Context()); err == nil || !strings.Contains(err.Error(), want) || r.agent("tuner").Healthy {
			t.Errorf("%q gives %v", yaml, err)
		}
	}
	r.write(alertFile + "thresholds: [{name: heavy, bps: 50M}]\ngroups: [{name: all, networks: 198.18.0.0/15}]\n")
	check(t, r.Reload(t.Context()))
	close(edited)

	var kinds []string
	for _, inc := range r.finish() {
		if slices.Equal(inc.Groups, []string{"all"}) {
			kinds = append(kinds, fmt.Sprint(inc.Severity, inc.Vectors))
		}
	}
	// The surge shows that the baseline from before the reload was kept.
	if slices.Sort(kinds); !slices.Equal(kinds, []string{"attack[threshold]", "notice[surge]"}) || !r.agent("tuner").Healthy {
		t.Errorf("got %q", kinds)
	}
	r.waitForAlerts("start", "end")
}

func TestAllowlistsAndSensitivity(t *testing.T) {
	// At this rate, only high sensitivity finds a flood that is there from the start.
	path, truth := generate(t, "icmp-flood", scenario.Options{Seed: 1, Start: scenario.AlreadyRunning, Duration: 15 * time.Second, Rate: 450, Background: scenario.NoBackground})
	victim := truth.Attacks[0].Target.String()
	const high = "detection: {sensitivity: high}\n"
	for yaml, want := range map[string]string{
		"": "[]", high: "[attack]",
		"groups: [{name: g, sensitivity: high, networks: " + victim + "}]":       "[attack]",
		high + "groups: [{name: g, sensitivity: low, networks: " + victim + "}]": "[]",
		high + "allow: {hosts: " + victim + "}":                                  "[attackallowlist]",
		high + "allow: {sources: [0.0.0.0/1, 128.0.0.0/1]}":                      "[]",
	} {
		var got []string
		for _, inc := range newRig(t, open(t, path), yaml).start().finish() {
			got = append(got, string(inc.Severity)+inc.Silenced)
		}
		if fmt.Sprint(got) != want {
			t.Errorf("%q gives %v, want %s", yaml, got, want)
		}
	}
}
