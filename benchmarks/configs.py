"""Other agents' configs, as they are after long use. Each function makes about `size` bytes."""

import json

PROMPTS = (
    'Why does "make test" fail in src/api/{handlers,routes}.py?',
    "Fix the café's menu: see https://example.com/menu // and keep [the order]",
    "Run the migration, then\n\tshow me C:\\logs\\today.txt",
)


def repeated(part, size):
    return [part(number) for number in range(max(1, size // len(part(1000).encode())))]


def claude_code(size):
    def project(number):
        return {
            "allowedTools": ["Bash(git status:*)", "Bash(npm run test:*)", "Read"],
            "history": [
                {"display": f"{PROMPTS[turn % 3]} ({number})", "pastedContents": {}}
                for turn in range(20)
            ],
            "mcpServers": {"db": {"type": "stdio", "command": "npx", "args": ["-y", "db"]}},
            "hasTrustDialogAccepted": True,
            "lastCost": number / 7,
            "lastDuration": number * 1000,
            "lastModelUsage": {"main": {"inputTokens": number, "outputTokens": 2 * number}},
        }

    def text(count):
        projects = {f"/home/me/work/project-{number}": project(number) for number in range(count)}
        document = {"numStartups": 812, "projects": projects, "mcpServers": {"a": {"command": "a"}}}
        return json.dumps(document, indent=2, ensure_ascii=False)

    return text(max(1, size * 100 // len(text(100).encode())))


def codex(size):
    def project(number):
        return f"""
# Project {number}, added by hand
[projects."/home/me/work/project-{number}"]
trust_level = "trusted"  # reviewed

[profiles.p{number}]
model = 'large'
instructions = \"\"\"
Keep it short.
[Always] run the tests of project {number}.
\"\"\"

[profiles.p{number}.sandbox_workspace_write]
network_access = false
writable_roots = [
  "/home/me/work/project-{number}",  # its own
  "/tmp",
]

[mcp_servers.db{number}]
command = "npx"
args = ["-y", "db", "--port", "{number}"]
env = {{ LEVEL = "info" }}
startup_timeout_sec = 20
"""

    return '# My Codex\nmodel = "large"\n' + "".join(repeated(project, size))


def openclaw(size):
    def agent(number):
        return f"""\
      // Agent {number}, for one team's channel
      {{
        id: 'team-{number}',
        workspace: "/home/me/work/project-{number}",
        identity: {{name: 'Helper {number}', theme: {json.dumps(PROMPTS[number % 3])}}},
        tools: {{allow: ['read', 'write', 'exec'], deny: ['browser',]}}, /* reviewed */
        sandbox: {{mode: 'all', docker: {{memory: 0x400, cpus: .5, readOnlyRoot: true}}}},
      }},
"""

    agents = "".join(repeated(agent, size))
    servers = "  mcp: {\n    servers: {\n      a: {command: 'a'},\n    },\n  },\n"
    return f"// Mine\n{{\n  agents: {{\n    list: [\n{agents}    ],\n  }},\n{servers}}}\n"
