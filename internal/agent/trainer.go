package agent

import (
	"encoding/json"

	"github.com/weir/weir/internal/agent/bus"
	"github.com/weir/weir/internal/detect/bayes"
	"github.com/weir/weir/internal/store"
)

// trainer trains, verifies, promotes and rolls back the Bayes model.
type trainer struct {
	shell
	store *store.Store
}

func newTrainer(s shell, db *store.Store) *trainer {
	t := &trainer{s, db}
	lessons.Handle(t.inbox, t.train)
	askModel.Serve(t.inbox, func(bus.None) ([]byte, error) {
		active, err := t.store.ActiveModel(t.ctx)
		return active.Body, err
	})
	askRollBack.Serve(t.inbox, func(bus.None) (store.Model, error) {
		active, err := t.store.RollBack(t.ctx)
		if err != nil {
			return active, err
		}
		t.Count("rollbacks", 1)
		return active, models.Publish(t.bus, active.Body)
	})
	return t
}

func (t *trainer) run() error { return t.serve() }

func (t *trainer) train(set []bayes.Lesson) error {
	active, err := t.store.ActiveModel(t.ctx)
	if err != nil {
		return err
	}
	current, err := bayes.ParseModel(active.Body)
	if err != nil {
		return err
	}
	review, err := bayes.Retrain(current, set)
	if err != nil {
		return err
	}
	body, err := json.Marshal(review.Candidate)
	if err != nil {
		return err
	}
	added, err := t.store.AddModel(t.ctx, body, review.Promoted, review.Note)
	if err != nil {
		return err
	}
	t.Log.Info("retrained the Bayes model", "version", added.Version, "state", added.State, "note", review.Note)
	if !review.Promoted {
		t.Count("rejections", 1)
		return nil
	}
	t.Count("promotions", 1)
	return models.Publish(t.bus, body)
}
