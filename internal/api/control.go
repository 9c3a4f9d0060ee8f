package api

import (
	"context"
	"fmt"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/weir/weir/internal/store"
)

// AuditPage is a page of the audit trail. Next is the cursor of the next one, if there is one.
type AuditPage struct {
	Entries []store.Entry `json:"entries" nullable:"false"`
	Next    int64         `json:"next,omitempty"`
}

// ModelList is the trained models, and the version in use. Version 0 is the shipped model.
type ModelList struct {
	Active int           `json:"active"`
	Models []store.Model `json:"models" nullable:"false"`
}

// AlertTest names the receiver of a test alert.
type AlertTest struct {
	Receiver string `json:"receiver" minLength:"1" maxLength:"200"`
}

func (s *server) routeControl() {
	route(s, operation{"list-audit", http.MethodGet, "/audit", store.ReadOnly, "Read the audit trail, newest first"}, s.listAudit)
	route(s, operation{"list-models", http.MethodGet, "/models", store.ReadOnly, "List the trained models"}, s.listModels)
	route(s, operation{"roll-back", http.MethodPost, "/models/rollback", store.Admin, "Go back to the model before the active one"}, s.rollBack)
	route(s, operation{"reload", http.MethodPost, "/config/reload", store.Admin, "Read the config file again"},
		func(ctx context.Context, _ *struct{}) (*struct{}, error) {
			return nil, s.attempted(ctx, "reload", "config", s.daemon.Reload(ctx))
		})
	route(s, operation{"test-alert", http.MethodPost, "/alerts/test", store.Admin, "Send a test alert to a receiver"},
		func(ctx context.Context, in *struct{ Body AlertTest }) (*struct{}, error) {
			return nil, s.attempted(ctx, "alert-test", in.Body.Receiver, s.daemon.TestAlert(ctx, in.Body.Receiver))
		})
}

func (s *server) listAudit(ctx context.Context, in *struct {
	Cursor int64 `query:"cursor" minimum:"0" doc:"The previous page's next"`
	Limit  int   `query:"limit" minimum:"1" maximum:"500" default:"100"`
},
) (*reply[AuditPage], error) {
	entries, next, err := s.store.Trail(ctx, in.Cursor, in.Limit)
	return &reply[AuditPage]{AuditPage{entries, next}}, err
}

func (s *server) listModels(ctx context.Context, _ *struct{}) (*reply[ModelList], error) {
	models, err := s.store.Models(ctx)
	list := ModelList{Models: models}
	for _, m := range models {
		if m.State == store.ModelActive {
			list.Active = m.Version
		}
	}
	return &reply[ModelList]{list}, err
}

func (s *server) rollBack(ctx context.Context, _ *struct{}) (*reply[store.Model], error) {
	m, err := s.daemon.RollBack(ctx)
	if err != nil {
		return nil, err
	}
	return &reply[store.Model]{m}, s.audit(ctx, "rollback", "model", fmt.Sprintf("version %d is active", m.Version))
}

// attempted audits something that the daemon may have refused. The reason goes only to the
// caller: it can quote the config, and read-only tokens can read the trail.
func (s *server) attempted(ctx context.Context, action, subject string, failure error) error {
	if failure == nil {
		return s.audit(ctx, action, subject, "")
	}
	_ = s.audit(ctx, action, subject, "failed") // nothing changed, and the failure matters more
	return huma.Error422UnprocessableEntity(failure.Error())
}

// audit records what is already done, even if the caller has hung up.
func (s *server) audit(ctx context.Context, action, subject, detail string) error {
	if err := s.store.Audit(context.WithoutCancel(ctx), callerOf(ctx).Name, action, subject, detail); err != nil {
		return fmt.Errorf("the %s was done, but is not recorded: %w", action, err)
	}
	return nil
}
