// An oidc-provider on loopback, where a user called "user" consents to everything.
// Arguments: the port of the preregistered redirect URI, and the clients' secret.
// It prints its issuer, and ends with its standard input.
const http = require("node:http");
const path = require("node:path");
const { generateKeyPairSync, randomUUID } = require("node:crypto");
const { Provider } = require(path.join(process.env.MCP_GATEWAY_TEST_NODE_MODULES, "oidc-provider"));

const [redirectPort, secret] = process.argv.slice(2);
const scope = "mcp:use mcp:admin";
const grants = [];

function newProvider(issuer) {
  const key = generateKeyPairSync("rsa", { modulusLength: 2048 }).privateKey.export({ format: "jwk" });
  const provider = new Provider(issuer, {
    jwks: { keys: [{ ...key, kid: randomUUID() }] },
    cookies: { keys: [randomUUID()] },
    clients: [
      { client_id: "robot", client_secret: secret, grant_types: ["client_credentials"], response_types: [], redirect_uris: [] },
      {
        client_id: "preregistered", client_secret: secret, grant_types: ["authorization_code", "refresh_token"],
        redirect_uris: [`http://127.0.0.1:${redirectPort}/callback`],
      },
    ],
    pkce: { required: () => true },
    rotateRefreshToken: true,
    findAccount: (_, accountId) => ({ accountId, claims: () => ({ sub: accountId }) }),
    extraTokenClaims: (_, token) => ({ groups: token.accountId ? ["staff"] : [] }),
    features: {
      devInteractions: { enabled: false },
      registration: { enabled: true },
      revocation: { enabled: true },
      clientCredentials: { enabled: true },
      resourceIndicators: {
        enabled: true,
        getResourceServerInfo: (_, audience) => ({ audience, scope, accessTokenFormat: "jwt", accessTokenTTL: 3600 }),
      },
    },
  });
  provider.on("grant.success", (ctx) => grants.push(ctx.oidc.params.grant_type));
  provider.on("grant.error", (_, err) => grants.push(err.error));
  return provider;
}

async function consent(provider, req, res) {
  const { params } = await provider.interactionDetails(req, res);
  const grant = new provider.Grant({ accountId: "user", clientId: params.client_id });
  grant.addOIDCScope("offline_access");
  grant.addResourceScope(params.resource, scope);
  await provider.interactionFinished(req, res, { login: { accountId: "user" }, consent: { grantId: await grant.save() } });
}

const server = http.createServer().listen(0, "127.0.0.1", () => {
  const issuer = `http://127.0.0.1:${server.address().port}`;
  let provider = newProvider(issuer);
  server.on("request", (req, res) => {
    if (req.url === "/test/grants") {
      res.end(grants.splice(0).join(" "));
    } else if (req.url === "/test/rotate") {
      provider = newProvider(issuer);
      res.end();
    } else if (req.url.startsWith("/interaction/")) {
      consent(provider, req, res);
    } else {
      provider.callback()(req, res);
    }
  });
  console.log(issuer);
});
process.stdin.on("end", () => process.exit()).resume();
