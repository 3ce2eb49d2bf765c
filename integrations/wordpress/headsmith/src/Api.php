<?php

namespace Headsmith;

use WP_Error;

/** Calls Headsmith's HTTP API. This is the only code that sees the token. */
final class Api
{
    private const TIMEOUT_SECONDS = 50; // A web server in front of PHP usually gives up at 60.

    /** @return array|WP_Error */
    public static function generator(string $path, ?array $body = null)
    {
        return self::call(Settings::get('url'), $path, $body, $body ? self::TIMEOUT_SECONDS : 10);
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

    /** @return array|WP_Error An error's code is Headsmith's reason, and its message is for an administrator. */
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
            return new WP_Error('NOT_SERVING', $response->get_error_message());
        }
        $status = wp_remote_retrieve_response_code($response);
        $answer = json_decode(wp_remote_retrieve_body($response), true);
        if ($status === 200 && is_array($answer)) {
            return $answer;
        }
        if (isset($answer['details'][0]['reason'], $answer['message'])) {
            return new WP_Error($answer['details'][0]['reason'], $answer['message']);
        }
        /* translators: %d is an HTTP status code. */
        $message = __('That address answered with the status %d, and not as Headsmith does.', 'headsmith');
        return new WP_Error('NOT_SERVING', sprintf($message, $status));
    }

    /** The same error for the block editor, without addresses or the API's terms. */
    public static function inEditorsWords(WP_Error $error): WP_Error
    {
        $setUp = __('Headsmith is not set up. Ask an administrator to open Settings → Headsmith.', 'headsmith');
        $busy = __('Headsmith is busy. Try again in a moment.', 'headsmith');
        $noText = __('Write some of the article first.', 'headsmith');
        $down = __('Headsmith is not answering. You can still publish as usual.', 'headsmith');
        $reason = $error->get_error_code();
        $setUpFaults = [
            'NOT_SET_UP', 'BAD_TOKEN', 'NOT_ALLOWED', 'FOREIGN_REQUEST', 'UNKNOWN_ROUTE', 'INVALID_SETTING',
        ];
        $messages = array_fill_keys($setUpFaults, $setUp) + [
            'EMPTY_ARTICLE' => $noText,
            'NOT_TEXT' => $noText,
            'OVERLOADED' => $busy,
            'ARTICLE_TOO_LARGE' => __('The article is too long for Headsmith.', 'headsmith'),
            'MALFORMED_REQUEST' => __('The title is empty, or too long to check.', 'headsmith'),
            'UNSUPPORTED_LANGUAGE' => __('Headsmith is not set up to write in this language.', 'headsmith'),
        ];
        return new WP_Error($reason, $messages[$reason] ?? $down, ['status' => isset($messages[$reason]) ? 422 : 503]);
    }
}
