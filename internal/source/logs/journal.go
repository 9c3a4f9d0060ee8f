package logs

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"
)

const journalctl = "journalctl"

// firstUser is the lowest id of a person's account. What those write to the journal is not believed.
const firstUser = 1000

// journal reads journald through a child process, and starts a new one where the last left off.
type journal struct {
	demanded bool
	since    time.Time
	cursor   string

	cmd     *exec.Cmd
	output  *os.File
	lines   splitter
	started time.Time
	pause   time.Duration
	problem string
	// complaint is the last thing that journalctl said which was no entry.
	complaint string
}

func (j *journal) start() {
	from := fmt.Sprintf("--since=@%d.%06d", j.since.Unix(), j.since.Nanosecond()/1000)
	if j.cursor != "" {
		from = "--after-cursor=" + j.cursor
	}
	j.started, j.lines, j.complaint = time.Now(), splitter{}, ""
	j.pause = min(max(2*j.pause, time.Second), time.Minute)
	output, input, err := os.Pipe()
	if err == nil {
		cmd := exec.Command(journalctl, "--follow", "--no-tail", from, "--quiet", "--output=json",
			"--output-fields=MESSAGE,SYSLOG_IDENTIFIER,_TRANSPORT,_UID")
		cmd.Stdout, cmd.Stderr = input, input
		dieWithParent(cmd)
		if err = cmd.Start(); err == nil {
			j.cmd, j.output = cmd, output
		} else {
			output.Close()
		}
		input.Close()
	}
	if err != nil {
		j.problem = "cannot follow the journal: " + err.Error()
	}
}

func (j *journal) stop() {
	if j.cmd != nil {
		_ = j.cmd.Process.Kill() // it may be dead already
		_ = j.cmd.Wait()
		j.output.Close()
		j.cmd = nil
	}
}

// read takes what journalctl has to give. A pipe holds little, so it waits a moment for more.
func (j *journal) read(buffer []byte, p *parser, visit func(*Source, *Line)) {
	const moment, turn = 5 * time.Millisecond, 250 * time.Millisecond
	if j.cmd == nil {
		if time.Since(j.started) >= j.pause {
			j.start()
		}
		return
	}
	source, line := Source{File: File{Path: "journal"}}, Line{}
	for began := time.Now(); time.Since(began) < turn; {
		_ = j.output.SetReadDeadline(time.Now().Add(moment)) // pipes have deadlines wherever journald runs
		n, err := j.output.Read(buffer)
		j.lines.write(buffer[:n], func(text []byte) {
			if j.parse(text, p, &line) {
				visit(&source, &line)
			}
		})
		if errors.Is(err, os.ErrDeadlineExceeded) {
			break
		}
		if err != nil {
			j.stop()
			j.problem = strings.TrimSuffix("journalctl stopped: "+j.complaint, ": ")
			return
		}
	}
	if time.Since(j.started) > 2*time.Second {
		j.problem, j.pause = "", 0
	}
}

func (j *journal) parse(text []byte, p *parser, line *Line) bool {
	if !bytes.HasPrefix(text, []byte("{")) {
		j.complaint = Printable(text)
		return false
	}
	var entry struct {
		Cursor    string `json:"__CURSOR"`
		Message   string `json:"MESSAGE"`
		Program   string `json:"SYSLOG_IDENTIFIER"`
		Transport string `json:"_TRANSPORT"`
		User      string `json:"_UID"`
	}
	_ = json.Unmarshal(text, &entry) // a binary or repeated field is an array, and stays empty
	if entry.Cursor != "" {
		j.cursor = entry.Cursor
	}
	message := []byte(entry.Message)
	*line = Line{Text: message}
	switch user, _ := strconv.Atoi(entry.User); {
	case entry.Transport == "kernel":
		line.Kind, line.Program, line.Message = Syslog, Kernel, message
	case user < firstUser:
		p.parseMessage(message, line)
		// On standard error, a line break in a client's text starts an entry of the client's own.
		if line.Kind == Access && entry.Transport != "syslog" && entry.Program != "caddy" {
			line.Kind = Other
		}
	}
	return true
}
