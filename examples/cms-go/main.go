// A CMS's side of Headsmith: it asks for headlines, and reports the one that the editor took.
//
//	buf generate
//	go run . -id a-17 -pick 2 < ../article.txt
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	pb "cms/gen/headsmith/v1"
)

// Spread calls over every address of the name, and try another if one is starting or full.
const serviceConfig = `{
	"loadBalancingConfig": [{"round_robin": {}}],
	"methodConfig": [{"name": [{}], "retryPolicy": {
		"maxAttempts": 4, "initialBackoff": "0.2s", "maxBackoff": "2s", "backoffMultiplier": 2,
		"retryableStatusCodes": ["UNAVAILABLE", "RESOURCE_EXHAUSTED"]
	}}]
}`

func main() {
	generator := flag.String("generator", "127.0.0.1:50051", "the generator's address")
	evaluator := flag.String("evaluator", "127.0.0.1:50051", "the evaluator's address")
	id := flag.String("id", "", "the CMS's id for the article")
	pick := flag.Int("pick", 0, "report that the editor took this suggestion, from 1")
	flag.Parse()
	log.SetFlags(0)
	body, err := io.ReadAll(os.Stdin)
	check(err)

	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	if token := os.Getenv("HEADSMITH_TOKEN"); token != "" {
		ctx = metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+token)
	}

	request := &pb.GenerateRequest{Article: &pb.Article{Id: *id, Body: string(body)}}
	answer, err := pb.NewGeneratorServiceClient(connect(*generator)).Generate(ctx, request)
	check(err)
	for at, suggestion := range answer.Suggestions {
		fmt.Printf("%d. %s\n", at+1, suggestion.Text)
		for _, warning := range suggestion.Warnings {
			fmt.Printf("   ! %s\n", warning.Message)
		}
	}
	if *pick == 0 {
		return
	}
	if *pick < 0 || *pick > len(answer.Suggestions) {
		log.Fatalf("there is no suggestion %d. %s", *pick, answer.Shortfall)
	}

	taken := answer.Suggestions[*pick-1]
	event := &pb.Event{
		Id:        "pick-" + taken.Id, // The same on a retry, so that it counts once.
		ArticleId: *id,
		Kind: &pb.Event_EditorPick{EditorPick: &pb.EditorPick{
			GenerationId:      answer.GenerationId,
			SuggestionId:      taken.Id,
			PublishedHeadline: taken.Text,
		}},
	}
	record := &pb.RecordRequest{Events: []*pb.Event{event}}
	receipt, err := pb.NewEvaluatorServiceClient(connect(*evaluator)).Record(ctx, record)
	check(err)
	for _, refusal := range receipt.SetAside {
		log.Fatal(refusal.Cause)
	}
}

// A real CMS keeps its connections, and uses credentials.NewTLS beyond its own machine.
func connect(address string) *grpc.ClientConn {
	connection, err := grpc.NewClient(address,
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDefaultServiceConfig(serviceConfig))
	check(err)
	return connection
}

func check(err error) {
	if err == nil {
		return
	}
	failure := status.Convert(err)
	for _, detail := range failure.Details() {
		if info, ok := detail.(*errdetails.ErrorInfo); ok {
			log.Fatalf("%s (%s): %s", failure.Code(), info.Reason, failure.Message())
		}
	}
	log.Fatalf("%s: %s", failure.Code(), failure.Message())
}
