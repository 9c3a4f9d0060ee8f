package api

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/weir/weir/internal/incident"
	"github.com/weir/weir/internal/store"
)

const clientTimeout = 2 * time.Minute

// ErrNoDaemon says that no daemon runs on a data folder.
var ErrNoDaemon = errors.New("no daemon is running")

// Client calls a daemon's API.
type Client struct {
	url, token string
	http       http.Client
}

// Remote returns a client of the daemon at an address, which trusts the system's certificate authorities.
func Remote(address, token string) (*Client, error) {
	u, err := url.Parse(address)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, fmt.Errorf("%q is not an http:// or https:// address", address)
	}
	return &Client{strings.TrimSuffix(strings.TrimRight(address, "/"), base), token, http.Client{
		Timeout:       clientTimeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}, nil
}

// Local returns a client of the daemon that runs on a data folder, with its admin token.
func Local(dir string) (*Client, error) {
	// Once a daemon has gone, anyone could listen on its port for the token.
	running, err := store.InUse(dir)
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return nil, err
	}
	endpoint, err := readEndpoint(dir)
	if !running || errors.Is(err, os.ErrNotExist) {
		return nil, fmt.Errorf("%w on %s", ErrNoDaemon, dir)
	} else if err != nil {
		return nil, err
	}
	token, err := readAdminToken(dir)
	if err != nil {
		return nil, err
	}
	c, err := Remote(endpoint.URL, token)
	if err != nil {
		return nil, err
	}
	// This transport uses no proxy. The certificate is pinned, as it seldom names the loopback address.
	pinned, _ := pem.Decode([]byte(endpoint.Certificate))
	c.http.Transport = &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{
		InsecureSkipVerify: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			if pinned == nil || !bytes.Equal(state.PeerCertificates[0].Raw, pinned.Bytes) {
				return errors.New("the server's certificate is not the one in " + endpointName)
			}
			return nil
		},
	}}
	return c, nil
}

// Get decodes the answer from a path under /api/v1 into out.
func (c *Client) Get(ctx context.Context, path string, query url.Values, out any) error {
	return c.Do(ctx, http.MethodGet, path+"?"+query.Encode(), nil, out)
}

// Do sends in as JSON to a path under /api/v1, and decodes the answer into out. Either may be nil,
// and an out that is an io.Writer gets the answer as it is.
func (c *Client) Do(ctx context.Context, method, path string, in, out any) error {
	var body bytes.Buffer
	if in != nil {
		if err := json.NewEncoder(&body).Encode(in); err != nil {
			return err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, c.url+base+path, &body)
	if err != nil {
		return err
	}
	request.Header.Set("Authorization", "Bearer "+c.token)
	request.Header.Set("Content-Type", "application/json")
	response, err := c.http.Do(request)
	if err != nil {
		return fmt.Errorf("no daemon answers at %s: %w", c.url, errors.Unwrap(err))
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusMultipleChoices {
		return c.refusal(response)
	}
	if w, raw := out.(io.Writer); raw {
		_, err = io.Copy(w, response.Body)
	} else if out != nil {
		err = json.NewDecoder(response.Body).Decode(out)
	}
	if err != nil {
		return fmt.Errorf("take the answer from %s: %w", c.url, err)
	}
	return nil
}

func (c *Client) refusal(response *http.Response) error {
	var problem huma.ErrorModel
	if err := json.NewDecoder(io.LimitReader(response.Body, 1<<20)).Decode(&problem); err != nil || problem.Detail == "" {
		return fmt.Errorf("%s answered %d %s", c.url, response.StatusCode, http.StatusText(response.StatusCode))
	}
	var reasons []string
	for _, detail := range problem.Errors {
		_, field, _ := strings.Cut(detail.Location, ".")
		reasons = append(reasons, strings.TrimPrefix(field+": ", ": ")+detail.Message)
	}
	if len(reasons) == 0 {
		return errors.New(problem.Detail)
	}
	return errors.New(strings.Join(reasons, "; "))
}

// Find returns the one incident, in any state, whose id is or begins with prefix.
func (c *Client) Find(ctx context.Context, prefix string) (incident.Incident, error) {
	if prefix == "" {
		return incident.Incident{}, errors.New("the incident's id is empty")
	}
	var page IncidentPage
	if err := c.Get(ctx, "/incidents", url.Values{"id": {prefix}, "state": {"all"}, "limit": {"20"}}, &page); err != nil {
		return incident.Incident{}, err
	}
	for _, inc := range page.Incidents {
		if inc.ID == prefix || len(page.Incidents) == 1 {
			return inc, nil
		}
	}
	if len(page.Incidents) == 0 {
		return incident.Incident{}, fmt.Errorf("no incident's id begins with %q", prefix)
	}
	return incident.Incident{}, fmt.Errorf("several ids begin with %q, such as %q and %q: give more of it", prefix, page.Incidents[0].ID, page.Incidents[1].ID)
}
