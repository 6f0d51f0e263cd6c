package console

import (
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
)

func showHistory(v *visit) error {
	found, err := v.api.ListPolicyVersions(v.ctx, &adminv1.ListPolicyVersionsRequest{PageSize: pageSize, PageToken: v.Param("page")})
	if err != nil {
		return err
	}
	return show(v, "history.html", "Policy history", found)
}

func showExplanation(v *visit) (err error) {
	var page struct {
		Answer *adminv1.ExplainResponse
		Fault  string
	}
	if v.Param("server") != "" {
		question := &adminv1.Question{Client: v.Param("client"), Server: v.Param("server")}
		switch name := v.Param("name"); v.Param("kind") {
		case "resource":
			question.Resource = name
		case "prompt":
			question.Prompt = name
		default:
			question.Tool = name
		}
		page.Answer, err = v.api.Explain(v.ctx, &adminv1.ExplainRequest{Question: question, User: v.Param("user")})
	}
	if page.Fault, err = besideForm(err); err != nil {
		return err
	}
	return show(v, "explain.html", "Explain", page)
}
