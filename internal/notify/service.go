package notify

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/nicholas-fedor/shoutrrr/pkg/router"
	"github.com/nicholas-fedor/shoutrrr/pkg/services/chat/matrix"
	"github.com/nicholas-fedor/shoutrrr/pkg/types"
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
