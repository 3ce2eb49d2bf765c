<?php

namespace Headsmith;

use WP_Error;

/** Calls Headsmith's HTTP API. This is the only code that sees the token. */
final class Api
{
    private const TIMEOUT_SECONDS = 50; // A web server in front of PHP usually gives up at 60.
    /** The fields that each of Headsmith's answers has, with their types. Other JSON is another program's. */
    private const ANSWERS = [
        '/v1/generate' => ['generation_id' => 'string', 'suggestions' => 'array'],
        '/v1/check' => ['model_version' => 'string', 'headline' => 'string', 'warnings' => 'array'],
        '/v1/read-ahead' => [],
        '/v1/model' => ['model_version' => 'string', 'slots' => 'array'],
        '/v1/events' => ['stored' => 'integer', 'duplicates' => 'integer', 'set_aside' => 'array'],
    ];

    /** @return array|WP_Error */
    public static function generator(string $path, ?array $body = null)
    {
        return self::call(Settings::get('url'), $path, $body, $body ? self::TIMEOUT_SECONDS : 10);
    }

    /** It waits only briefly, since nobody needs the answer and PHP has few workers. */
    public static function readAhead(array $article): void
    {
        self::call(Settings::get('url'), '/v1/read-ahead', ['article' => $article], 2);
    }

    /** @return array|WP_Error */
    public static function record(array $events)
    {
        $url = Settings::get('evaluator_url') ?: Settings::get('url');
        return self::call($url, '/v1/events', ['events' => $events], 10);
    }

    /** Why no call may be made, for an administrator, or an empty string. */
    public static function obstacle(): string
    {
        if (Settings::isFixed('token') && Settings::get('url') === '') {
            return __('HEADSMITH_TOKEN goes only to an address in wp-config.php. Define HEADSMITH_URL.', 'headsmith');
        }
        if (Settings::awaitApproval()) {
            return __('A network administrator must check and save this site’s Headsmith settings.', 'headsmith');
        }
        return '';
    }

    /** @return array|WP_Error An error's code is its reason, which `Messages` puts in words. */
    private static function call(string $url, string $path, ?array $body, int $seconds)
    {
        if ($obstacle = self::obstacle()) {
            return new WP_Error('NOT_SET_UP', $obstacle);
        }
        if (!$url) {
            return new WP_Error('NOT_SET_UP', __('No address has been saved.', 'headsmith'));
        }
        $token = Settings::get('token');
        $response = wp_remote_request(untrailingslashit($url) . $path, [
            'method' => $body === null ? 'GET' : 'POST',
            'body' => $body === null ? null : wp_json_encode($body),
            'headers' => ['Content-Type' => 'application/json'] + ($token ? ['Authorization' => "Bearer $token"] : []),
            'timeout' => $seconds,
            'redirection' => 0, // The draft and the token go to this address and no other.
        ]);
        if (is_wp_error($response)) {
            return new WP_Error('NO_ANSWER', $response->get_error_message());
        }
        $status = wp_remote_retrieve_response_code($response);
        $answer = json_decode(wp_remote_retrieve_body($response), true);
        if ($status === 200 && self::isAnswerTo($path, $answer)) {
            return $answer;
        }
        if (($answer['details'][0]['domain'] ?? '') === 'headsmith') {
            return new WP_Error($answer['details'][0]['reason'], $answer['message']);
        }
        // A proxy in front of Headsmith answers so while it is down.
        return new WP_Error(in_array($status, [502, 503, 504], true) ? 'NO_ANSWER' : 'NOT_HEADSMITH');
    }

    private static function isAnswerTo(string $path, $answer): bool
    {
        foreach (self::ANSWERS[$path] as $field => $type) {
            if (gettype($answer[$field] ?? null) !== $type) {
                return false;
            }
        }
        return true;
    }
}
