// A CMS's side of Headsmith: it asks for headlines, and reports the one that the editor took.
//
//   npm ci
//   node cms.js --id a-17 --pick 2 < ../article.txt
import { text } from "node:stream/consumers";
import { fileURLToPath } from "node:url";
import { parseArgs, promisify } from "node:util";

import grpc from "@grpc/grpc-js";
import protoLoader from "@grpc/proto-loader";

const { values: flags } = parseArgs({
  options: {
    generator: { type: "string", default: "127.0.0.1:50051" },
    evaluator: { type: "string", default: "127.0.0.1:50051" },
    id: { type: "string", default: "" },
    pick: { type: "string" },
  },
});

const definitions = protoLoader.loadSync(
  ["headsmith/v1/generator.proto", "headsmith/v1/evaluator.proto"],
  { includeDirs: [fileURLToPath(new URL("../../protos", import.meta.url))], defaults: true },
);
const { GeneratorService, EvaluatorService } = grpc.loadPackageDefinition(definitions).headsmith.v1;

// Spread calls over every address of the name, and try another if one is starting or full.
const serviceConfig = {
  loadBalancingConfig: [{ round_robin: {} }],
  methodConfig: [{
    name: [{}],
    retryPolicy: {
      maxAttempts: 4, initialBackoff: "0.2s", maxBackoff: "2s", backoffMultiplier: 2,
      retryableStatusCodes: ["UNAVAILABLE", "RESOURCE_EXHAUSTED"],
    },
  }],
};

// A real CMS keeps its clients, and uses createSsl() beyond its own machine.
async function call(Service, address, method, request) {
  const options = { "grpc.service_config": JSON.stringify(serviceConfig) };
  const client = new Service(address, grpc.credentials.createInsecure(), options);
  const metadata = new grpc.Metadata();
  if (process.env.HEADSMITH_TOKEN) {
    metadata.set("authorization", `Bearer ${process.env.HEADSMITH_TOKEN}`);
  }
  try {
    const deadline = Date.now() + 30_000;
    return await promisify(client[method]).call(client, request, metadata, { deadline });
  } finally {
    client.close();
  }
}

async function main() {
  const article = { id: flags.id, body: await text(process.stdin) };
  const answer = await call(GeneratorService, flags.generator, "generate", { article });
  answer.suggestions.forEach((suggestion, at) => {
    console.log(`${at + 1}. ${suggestion.text}`);
    for (const warning of suggestion.warnings) console.log(`   ! ${warning.message}`);
  });
  if (!flags.pick) return;

  const taken = answer.suggestions[flags.pick - 1];
  if (!taken) throw new Error(`there is no suggestion ${flags.pick}. ${answer.shortfall}`);
  const event = {
    id: `pick-${taken.id}`, // The same on a retry, so that it counts once.
    articleId: flags.id,
    editorPick: {
      generationId: answer.generationId,
      suggestionId: taken.id,
      publishedHeadline: taken.text,
    },
  };
  const receipt = await call(EvaluatorService, flags.evaluator, "record", { events: [event] });
  for (const refusal of receipt.setAside) throw new Error(refusal.cause);
}

main().catch((error) => {
  console.error(error.message);
  process.exitCode = 1;
});
