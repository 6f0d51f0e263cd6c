package main

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/spf13/cobra"

	"github.com/emas/emas/internal/adminclient"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
)

func (c *cli) idpCommand() *cobra.Command {
	return group("idp", "Test identity providers", &cobra.Command{
		Use: "test [NAME]", Short: "Sign in once, and see the claims received and the roles they give", Args: takes(0, 1),
		Long:    "Sign in once, and see the claims received and the roles they give.\nThe sign-in gives no access. The command fails if the person would hold no role.",
		Example: "  emas idp test corp",
		RunE:    c.admin(c.testProvider),
	})
}

func (c *cli) testProvider(ctx context.Context, api *adminclient.Client, args []string) error {
	started, err := api.StartSignInTest(ctx, &adminv1.StartSignInTestRequest{Idp: strings.Join(args, "")})
	if err != nil {
		return err
	}
	note("Open this in a browser and sign in: " + started.Url)
	note("The provider must have this redirect URI registered: " + started.CallbackUrl)
	var result *adminv1.GetSignInTestResponse
	for !result.GetDone() {
		time.Sleep(200 * time.Millisecond)
		if result, err = api.GetSignInTest(ctx, &adminv1.GetSignInTestRequest{Id: started.Id}); err != nil {
			return err
		}
	}
	if result.Failure != "" {
		return errors.New(result.Failure)
	}
	err = c.show(result, func() { printSignIn(result) })
	if err == nil && len(result.Roles) == 0 {
		return errors.New("the sign-in worked, but gives no role")
	}
	return err
}

func printSignIn(result *adminv1.GetSignInTestResponse) {
	claims := result.Claims.GetFields()
	rows := [][]string{{}, {"CLAIM", "VALUE"}}
	for _, name := range slices.Sorted(maps.Keys(claims)) {
		text, _ := claims[name].MarshalJSON() // it came from JSON
		value := jsontext.Value(text)
		_ = value.Compact()
		rows = append(rows, []string{name, string(value)})
	}
	table(append(rows, nil))
	facts(
		[]string{"Subject", result.Subject}, []string{"Email", result.Email},
		[]string{"Groups", cmp.Or(list(result.Groups), "none")}, []string{"App roles", list(result.AppRoles)},
		[]string{"Roles", cmp.Or(list(result.Roles), "none")},
	)
	for _, hint := range result.Hints {
		say("")
		say(hint)
	}
}
