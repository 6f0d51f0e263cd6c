package hooks

import (
	"fmt"
	"net/http"

	"github.com/emas/emas/internal/directory"
	"github.com/emas/emas/internal/hrevent"
)

// A webhook is the address of one HR system.
type webhook struct {
	name   string
	sender *hrevent.Sender
}

func (h *webhook) receive(c *call) error {
	body, err := c.body()
	if err != nil {
		return err
	}
	if h.sender.IsPing(body) {
		c.answer(http.StatusOK, outcomeBody(directory.Outcome{}))
		return nil
	}
	if err := h.sender.Verify(c.r.Header, body); err != nil {
		return unauthenticated(err.Error())
	}
	c.trusted = true
	delivery, err := h.sender.Read(c.r.Header, body)
	if err != nil {
		return invalid(http.StatusBadRequest, "Nothing was changed: "+err.Error()+".")
	}
	c.cause.Event, c.cause.EventID = delivery.Name, delivery.ID
	signals := make([]directory.Signal, len(delivery.Events))
	for i, e := range delivery.Events {
		who := directory.Who{Emails: []string{e.Email}, EmployeeNumber: e.EmployeeNumber, HRID: directory.HRID(h.name, e.HRID)}
		signals[i] = directory.Signal{Action: directory.Leave, Who: who, At: e.At, Effective: e.Effective}
		if e.Returns {
			signals[i].Action = directory.Return
		}
		if delivery.ID != "" {
			signals[i].Key = fmt.Sprintf("%s %d", delivery.ID, i)
		}
	}
	out, err := c.report(signals)
	if err == nil {
		c.answer(http.StatusOK, outcomeBody(out))
	}
	return err
}

func outcomeBody(out directory.Outcome) map[string]string {
	switch {
	case out.Receipt != nil:
		return map[string]string{"status": "applied", "receipt": out.Receipt.Id}
	case out.Repeated != "":
		return map[string]string{"status": "repeat", "receipt": out.Repeated}
	}
	return map[string]string{"status": "ignored"}
}
