package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/emas/emas/internal/config"
)

func (c *cli) initCommand() *cobra.Command {
	var starter config.Starter
	cmd := &cobra.Command{
		Use: "init", Short: "Write a commented emas.yaml and policy.yaml", Args: takes(0, 0),
		Example: "  emas init\n  emas init --issuer https://auth.acme.example --idp-type okta --idp-issuer https://acme.okta.com --idp-client-id 0oa1b2c3",
		RunE: func(*cobra.Command, []string) error {
			policyFile, err := starter.Write(c.configFile)
			if err != nil {
				return err
			}
			if c.json {
				return printJSON(map[string]string{"config": c.configFile, "policy": policyFile, "redirect_uri": starter.Callback()})
			}
			c.printNextSteps(starter, policyFile)
			return nil
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&starter.Issuer, "issuer", "http://127.0.0.1:8443", "the `URL` that people and clients will reach emas at")
	flags.StringVar(&starter.IdPType, "idp-type", "oidc", "oidc, okta or entra")
	flags.StringVar(&starter.IdPIssuer, "idp-issuer", "", "the identity provider's issuer `URL`")
	flags.StringVar(&starter.IdPClientID, "idp-client-id", "emas", "the `id` of emas at the identity provider")
	return cmd
}

func (c *cli) printNextSteps(starter config.Starter, policyFile string) {
	fmt.Printf("Wrote %s and %s.\n\nAt your identity provider, create an OpenID Connect web application:\n", c.configFile, policyFile)
	facts(
		[]string{"  Redirect URI", starter.Callback()},
		[]string{"  Grant types", "authorization code, refresh token"},
		[]string{"  Claims", "email, and groups in the ID token"},
	)
	var flag string
	if c.configFile != "emas.yaml" {
		flag = " --config " + c.configFile
	}
	fmt.Println("\nThen:")
	if starter.IdPIssuer == "" {
		fmt.Printf("  fill in identity_providers in %s\n", c.configFile)
	}
	fmt.Printf("  export CORP_CLIENT_SECRET=...\n  emas serve%[1]s\n  emas policy apply %[2]s%[1]s\n  emas idp test%[1]s\n", flag, policyFile)
}
