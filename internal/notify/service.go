package notify

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/nicholas-fedor/shoutrrr/pkg/router"
	"github.com/nicholas-fedor/shoutrrr/pkg/services/chat/matrix"
	"github.com/nicholas-fedor/shoutrrr/pkg/types"

	"github.com/weir/weir/internal/incident"
)

// locate returns the service of a shoutrrr URL, and the URL to initialise it with. The router's
// own Locate would hide why a URL is refused.
func locate(raw string) (types.Service, *url.URL, error) {
	var services router.ServiceRouter
	scheme, u, err := services.ExtractServiceName(raw)
	if err != nil {
		return nil, nil, errors.New("url cannot be parsed: percent-encode special characters in its password or token")
	}
	service, err := services.NewService(scheme)
	if err != nil {
		return nil, nil, fmt.Errorf("url must name one of these services, or be a webhook instead: %s",
			strings.Join(slices.Sorted(slices.Values(services.ListServices())), ", "))
	}
	if custom, ok := service.(types.CustomURLService); ok && u.Scheme != scheme {
		u, err = custom.GetConfigURLFromCustom(u)
	}
	return service, u, err
}

func checkService(raw string) (err error) {
	defer recoverAs(&err) // some services index into a URL's parts unchecked
	service, u, err := locate(raw)
	if err != nil {
		return err
	}
	if u.Scheme == matrix.Scheme {
		err = new(matrix.Config).SetURL(u) // Initialize would log in
	} else {
		err = service.Initialize(u, nil)
	}
	if err != nil {
		return fmt.Errorf("%s url: %w", service.GetID(), err)
	}
	return nil
}

func recoverAs(err *error) {
	if p := recover(); p != nil {
		*err = fmt.Errorf("panic: %v", p)
	}
}

// service sends email and chat messages.
type service struct {
	url string
	// idle is kept between messages, since Matrix logs in whenever it is initialised. An attempt
	// takes it out, so that one that hangs shares it with no other.
	idle atomic.Pointer[types.Service]
}

// titled are the services that show a title. The others would ignore or refuse it.
var titled = []string{"smtp", "bark", "gotify", "join", "ntfy", "pushbullet", "pushover"}

func (s *service) send(_ context.Context, events []incident.Event) error {
	sender := s.idle.Swap(nil)
	if sender == nil {
		fresh, u, err := locate(s.url)
		if err == nil {
			err = fresh.Initialize(u, nil)
		}
		if err != nil {
			return err
		}
		sender = &fresh
	}

	id := (*sender).GetID()
	listed := 8 // Pushover takes 1,024 characters
	if id == "smtp" {
		listed = 200
	}
	title, body := letter(events, listed)
	params := types.Params{}
	if slices.Contains(titled, id) {
		params.SetTitle(title)
	} else {
		body = title + "\n" + body
	}
	if id == "discord" {
		params["splitlines"] = "no"
	}
	if err := (*sender).Send(body, &params); err != nil {
		return err
	}
	s.idle.Store(sender)
	return nil
}
