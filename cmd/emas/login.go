package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"runtime"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/emas/emas/internal/adminclient"
	"github.com/emas/emas/internal/config"
	adminv1 "github.com/emas/emas/proto/emas/admin/v1"
)

// connect chooses the credential. A configuration file names the deployment
// that is meant, so a login to another one is never used in its presence.
func (c *cli) connect(cmd *cobra.Command) (*adminclient.Client, error) {
	if api, err := adminclient.FromEnvironment(); api != nil || err != nil {
		return api, err
	}
	login, loginErr := adminclient.SavedLogin()
	if _, err := os.Stat(c.configFile); errors.Is(err, fs.ErrNotExist) && !cmd.Flags().Changed("config") {
		if errors.Is(loginErr, adminclient.ErrNoLogin) {
			return nil, fmt.Errorf("there is no %s here, and %w, or name the file with --config, or write one with `emas init`", c.configFile, loginErr)
		} else if loginErr != nil {
			return nil, loginErr
		}
		return login.Client(), nil
	}
	switch cfg, err := config.Peek(c.configFile); {
	case err != nil:
		return nil, err
	case login != nil && login.Issuer == cfg.Issuer:
		return login.Client(), nil
	case !config.BreakGlass(cfg):
		return nil, fmt.Errorf("%s switches the break-glass token off; run `emas login --issuer %s --admin %s`", c.configFile, cfg.Issuer, cmp.Or(config.AdminURL(cfg), "URL"))
	default:
		return adminclient.Local(cfg)
	}
}

func (c *cli) loginCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "login --issuer URL --admin URL", Short: "Sign in as an admin, through the identity provider", Args: takes(0, 0),
		Long:    "Sign in as an admin, through the identity provider. Later commands use the login, and\nrefresh it. With neither address, it signs in again where it last did.",
		Example: "  emas login --issuer https://auth.acme.example --admin https://emas-admin.acme.example\n  emas login --device",
	}
	issuer := cmd.Flags().String("issuer", "", "the `URL` of emas, as in emas.yaml")
	adminURL := cmd.Flags().String("admin", "", "the `URL` of its admin listener")
	device := cmd.Flags().Bool("device", false, "sign in on another device, if the policy allows it")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		earlier, _ := adminclient.SavedLogin() // one that is damaged is just replaced
		if earlier != nil && *issuer+*adminURL == "" {
			*issuer, *adminURL = earlier.Issuer, earlier.AdminURL
		}
		login, err := adminclient.NewLogin(*issuer, *adminURL)
		if err != nil {
			return err
		}
		return c.logIn(cmd.Context(), login, earlier, *device)
	}
	return cmd
}

func (c *cli) logIn(ctx context.Context, login, earlier *adminclient.Login, device bool) (err error) {
	if device {
		err = login.OnDevice(ctx, func(address, code string) { note("Open " + address + " and check that it shows the code " + code) })
	} else {
		err = login.InBrowser(ctx, openBrowser)
	}
	if err != nil {
		return err
	}
	caller, err := login.Try(ctx)
	if err == nil {
		err = login.Save()
	}
	if err != nil {
		return errors.Join(fmt.Errorf("you signed in, but the login was not kept: %w", err), login.Revoke(ctx))
	}
	if earlier != nil && earlier.Revoke(ctx) != nil {
		note("The earlier login to " + earlier.Issuer + " is forgotten, but could not be ended there.")
	}
	return c.showCaller(caller)
}

func openBrowser(address string) {
	note("Open this in a browser and sign in: " + address)
	if term.IsTerminal(int(os.Stdin.Fd())) {
		opener := cmp.Or(map[string]string{"darwin": "open"}[runtime.GOOS], "xdg-open")
		_ = exec.Command(opener, address).Start() // the address is on the screen in any case
	}
}

func (c *cli) showCaller(caller *adminv1.GetCallerResponse) error {
	return c.show(caller, func() {
		say(fmt.Sprintf("You are %s at %s, with the scopes %s.", cmp.Or(caller.Email, caller.Actor), caller.Issuer, list(caller.Scopes)))
	})
}

func (c *cli) whoamiCommand() *cobra.Command {
	return &cobra.Command{
		Use: "whoami", Short: "Say whom admin commands act as, and with which scopes", Args: takes(0, 0),
		Example: "  emas whoami",
		RunE: c.admin(func(ctx context.Context, api *adminclient.Client, _ []string) error {
			caller, err := api.GetCaller(ctx, &adminv1.GetCallerRequest{})
			if err != nil {
				return err
			}
			return c.showCaller(caller)
		}),
	}
}

func (c *cli) logoutCommand() *cobra.Command {
	return &cobra.Command{
		Use: "logout", Short: "End the login, here and at the server", Args: takes(0, 0),
		Example: "  emas logout",
		RunE: func(cmd *cobra.Command, _ []string) error {
			login, err := adminclient.SavedLogin()
			if err == nil {
				err = adminclient.Forget()
			}
			if err != nil {
				return err
			}
			if err := login.Revoke(cmd.Context()); err != nil {
				return fmt.Errorf("the login is forgotten here, but could not be ended at the server: %w; `emas grants revoke` can end it later", err)
			}
			if c.json {
				return printJSON(map[string]string{"issuer": login.Issuer})
			}
			say("Logged out of " + login.Issuer + ".")
			return nil
		},
	}
}

func (c *cli) breakGlassCommand() *cobra.Command {
	return group("break-glass", "Look after the token in data_dir that may do everything", &cobra.Command{
		Use: "rotate", Short: "Replace the token of the replica that answers, with no restart", Args: takes(0, 0),
		Example: "  emas break-glass rotate",
		RunE: c.admin(func(ctx context.Context, api *adminclient.Client, _ []string) error {
			rotated, err := api.RotateBreakGlassToken(ctx, &adminv1.RotateBreakGlassTokenRequest{})
			if err != nil {
				return err
			}
			return c.show(rotated, func() { say("The old token no longer works. The new one is in " + rotated.File + " on the server.") })
		}),
	})
}
