// Package config reads the daemon's one YAML file, and says who is to hear of an incident.
package config

import (
	"fmt"
	"log/slog"
	"net/netip"
	"strings"

	"github.com/weir/weir/internal/defend"
	"github.com/weir/weir/internal/detect/threshold"
	"github.com/weir/weir/internal/notify"
	"github.com/weir/weir/internal/source/live"
	"github.com/weir/weir/internal/source/logs"
	"github.com/weir/weir/internal/store"
)

// DefaultPath is where the file is unless the command line says otherwise.
const DefaultPath = "/etc/weir/weir.yaml"

// Config is all the daemon's settings. It is plain data, which encoding/gob can carry.
type Config struct {
	Interfaces []string `yaml:"interfaces"`
	// Networks are the own networks, with those of NetworksFile and of the groups. They are empty
	// if the top level names none, whatever the groups name.
	Networks     []netip.Prefix   `yaml:"networks"`
	NetworksFile string           `yaml:"networks_file"`
	DataDir      string           `yaml:"data_dir"`
	API          API              `yaml:"api"`
	Capture      live.Config      `yaml:"capture"`
	Allow        Allow            `yaml:"allow"`
	Detection    Detection        `yaml:"detection"`
	Thresholds   []threshold.Rule `yaml:"thresholds"`
	Maintenance  []Window         `yaml:"maintenance"`
	Defence      Defence          `yaml:"defence"`
	// Receivers hold secrets.
	Receivers []notify.Receiver `yaml:"receivers"`
	// Alerts names receivers that hear everything even though a group names them.
	Alerts    []string        `yaml:"alerts"`
	Groups    []Group         `yaml:"groups"`
	Logs      logs.Config     `yaml:"logs"`
	Retention store.Retention `yaml:"retention"`
	LogLevel  slog.Level      `yaml:"log_level"`
}

// API says where the API listens. TLSCert and TLSKey are paths, both set or neither.
type API struct {
	Listen  string `yaml:"listen"`
	TLSCert string `yaml:"tls_cert"`
	TLSKey  string `yaml:"tls_key"`
}

// Allow lists own hosts that raise no alert, and remote sources that are never part of an attack.
type Allow struct {
	Hosts   []netip.Prefix `yaml:"hosts"`
	Sources []netip.Prefix `yaml:"sources"`
}

// Detection tunes the detectors. Prior and UnitSize are the Bayes detector's.
type Detection struct {
	Sensitivity Sensitivity `yaml:"sensitivity"`
	Prior       float64     `yaml:"prior"`
	UnitSize    int         `yaml:"unit_size"`
}

// Group is a named set of own hosts. Load fills in Sensitivity and Prior from Detection, and Mode,
// Ladder and Harm from Defence.
type Group struct {
	Name         string           `yaml:"name"`
	Networks     []netip.Prefix   `yaml:"networks"`
	NetworksFile string           `yaml:"networks_file"`
	Alerts       []string         `yaml:"alerts"`
	Sensitivity  Sensitivity      `yaml:"sensitivity"`
	Prior        float64          `yaml:"prior"`
	Thresholds   []threshold.Rule `yaml:"thresholds"`
	Maintenance  []Window         `yaml:"maintenance"`

	Mode          defend.Mode       `yaml:"mode"`
	Ladder        string            `yaml:"ladder"`
	VectorLadders map[string]string `yaml:"vector_ladders"`
	Harm          Harm              `yaml:"harm"`
}

// Sensitivity says how small an attack is reported.
type Sensitivity string

// The sensitivities.
const (
	Low    Sensitivity = "low"
	Normal Sensitivity = "normal"
	High   Sensitivity = "high"
)

// FloorScale is what the detection floors are multiplied by.
func (s Sensitivity) FloorScale() float64 {
	switch s {
	case Low:
		return 2
	case High:
		return 0.5
	default:
		return 1
	}
}

// UnmarshalText takes the names in any case.
func (s *Sensitivity) UnmarshalText(text []byte) error {
	if *s = Sensitivity(strings.ToLower(string(text))); *s != Low && *s != Normal && *s != High {
		return fmt.Errorf("%.60q is not low, normal or high", text)
	}
	return nil
}

// Default returns the settings of a daemon with no file.
func Default() Config {
	return Config{
		DataDir: store.DefaultDir(), API: API{Listen: "127.0.0.1:8470"},
		Detection: Detection{Sensitivity: Normal, Prior: 0.1, UnitSize: 25},
		Capture:   live.DefaultConfig(), Logs: logs.DefaultConfig(), Retention: store.DefaultRetention(), Defence: defaultDefence(),
	}
}

// ThresholdSets returns the global rules and each group's. A group with no rules has a set too,
// which takes its hosts out of any wider group.
func (c *Config) ThresholdSets() []threshold.Set {
	sets := []threshold.Set{{Rules: c.Thresholds}}
	for _, g := range c.Groups {
		sets = append(sets, threshold.Set{Group: g.Name, Networks: g.Networks, Rules: g.Thresholds})
	}
	return sets
}
