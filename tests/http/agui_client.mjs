// The protocol's own client, driven over stdio: a JSON line in for each turn, and a JSON line out.
// Its argument is the folder that the client is installed in.

import { createRequire } from "node:module";
import { createInterface } from "node:readline";

const { HttpAgent } = createRequire(`${process.argv[2]}/`)("@ag-ui/client");
const agents = new Map();
const complaints = [];
console.warn = console.error = (...said) => complaints.push(said.join(" "));

for await (const line of createInterface({ input: process.stdin })) {
  const { client, url, headers, threadId, say, resume, forwardedProps, cancelAt, cancelUrl, posts } =
    JSON.parse(line);
  if (!agents.has(client)) agents.set(client, new HttpAgent({ url, headers, threadId }));
  const agent = agents.get(client);
  if (say) agent.addMessage({ id: crypto.randomUUID(), role: "user", content: say });
  const events = [];
  const onEvent = ({ event }) => {
    events.push(event);
    if (event.type === cancelAt) cancelFirstRun(cancelUrl, headers);
    // Someone else does these, each once the stream has told of background calls.
    if (event.name === "actors.background" && posts?.length) post(posts.shift(), headers);
  };
  await agent.runAgent({ resume, forwardedProps }, { onEvent }).catch((error) => complaints.push(String(error)));
  const { messages, pendingInterrupts: interrupts } = agent;
  console.log(JSON.stringify({ events, messages, interrupts, complaints: complaints.splice(0) }));
}

function post([url, body], headers) {
  const typed = { ...headers, "content-type": "application/json" };
  return fetch(url, { method: "POST", headers: typed, body: JSON.stringify(body) });
}

async function cancelFirstRun(url, headers) {
  const { items } = await (await fetch(url, { headers })).json();
  await fetch(`${url}/${items[0].run_id}/cancel`, { method: "POST", headers });
}
