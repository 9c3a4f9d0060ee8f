package notify

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"time"

	"github.com/weir/weir/internal/incident"
)

// message is what a webhook or file gets.
type message struct {
	Phase    incident.Phase     `json:"phase"`
	Time     time.Time          `json:"time"`
	Revision uint64             `json:"revision"`
	Incident *incident.Incident `json:"incident"`
	// More are the further alerts of a storm.
	More []message `json:"more,omitempty"`
}

func encode(events []incident.Event) ([]byte, error) {
	messages := make([]message, len(events))
	for i := range events {
		e := &events[i]
		messages[i] = message{Phase: e.Phase, Time: e.Time, Revision: e.Revision, Incident: &e.Incident}
	}
	messages[0].More = messages[1:]
	return jsonLine(messages[0])
}

func jsonLine(v any) ([]byte, error) {
	line, err := json.Marshal(v)
	if err != nil {
		return nil, refusal{err}
	}
	return append(line, '\n'), nil
}

func (r Receiver) post(ctx context.Context, events []incident.Event) error {
	body, err := encode(events)
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, r.Webhook, bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("User-Agent", "weir")
	for name, value := range r.Headers {
		request.Header.Set(name, value)
	}
	request.Host = request.Header.Get("Host") // net/http ignores it among the headers
	client := http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	response, err := client.Do(request)
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		return withURL.Err
	} else if err != nil {
		return err
	}
	defer response.Body.Close()
	_, _ = io.CopyN(io.Discard, response.Body, min(response.ContentLength, 4096)) // only so that the connection is reused

	status := response.StatusCode
	err = fmt.Errorf("HTTP status %d %s", status, http.StatusText(status))
	switch {
	case status/100 == 2:
		return nil
	case status/100 == 3:
		return fmt.Errorf("%w, and redirects are not followed", err)
	case status == http.StatusBadRequest, status == http.StatusConflict,
		status == http.StatusRequestEntityTooLarge, status == http.StatusUnprocessableEntity:
		return refusal{err}
	}
	return err // a wrong token or path is worth waiting out: the operator can mend it
}

func (r Receiver) appendLine(_ context.Context, events []incident.Event) error {
	line, err := encode(events)
	if err != nil {
		return err
	}
	f, err := os.OpenFile(r.File, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o640)
	if err != nil {
		return err
	}
	written, err := f.Write(line)
	if err != nil && written > 0 {
		// A full disk must not leave half a line for the retry to be joined to.
		if end, err := f.Seek(0, io.SeekCurrent); err == nil {
			_ = f.Truncate(end - int64(written)) // the write's error is the one to report
		}
	}
	return errors.Join(err, f.Close())
}
