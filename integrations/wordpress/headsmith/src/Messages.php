<?php

namespace Headsmith;

use WP_Error;

/** Puts a failed call in the words of whoever reads about it. Headsmith's own are for programmers. */
final class Messages
{
    /** It names the setting to mend. */
    public static function forAdministrator(WP_Error $error): string
    {
        $messages = [
            'BAD_TOKEN' => __('Headsmith does not accept the token. Enter one from its token file.', 'headsmith'),
            'FOREIGN_REQUEST' => __(
                'Headsmith does not answer to the name in this address. Start it with --allowed-host and that name.',
                'headsmith'
            ),
            'UNKNOWN_ROUTE' => __(
                'That part of Headsmith is not at this address. Check the address and the evaluator’s.',
                'headsmith'
            ),
            'NOT_HEADSMITH' => __('Something answers at this address, but not as Headsmith does.', 'headsmith'),
            'NO_ANSWER' => __(
                'Headsmith does not answer at this address. Check that it runs, and that this is its HTTP port.',
                'headsmith'
            ),
        ];
        $reason = $error->get_error_code();
        if ($reason === 'NO_ANSWER' && stripos($error->get_error_message(), 'certificate') !== false) {
            return __('WordPress does not trust the certificate of this address.', 'headsmith');
        }
        return $messages[$reason] ?? $error->get_error_message();
    }

    /** An error for the block editor, without addresses. */
    public static function forEditor(WP_Error $error): WP_Error
    {
        $setUp = __('Headsmith is not set up. Ask an administrator to open Settings → Headsmith.', 'headsmith');
        $noText = __('Write some of the article first.', 'headsmith');
        /* translators: %s is the cause, in English. */
        $refused = sprintf(__('Headsmith cannot do that: %s.', 'headsmith'), $error->get_error_message());
        $down = __('Headsmith is not answering. You can still publish as usual.', 'headsmith');
        $setUpFaults = ['NOT_SET_UP', 'BAD_TOKEN', 'NOT_ALLOWED', 'FOREIGN_REQUEST', 'UNKNOWN_ROUTE'];
        $messages = array_fill_keys($setUpFaults, $setUp) + [
            'EMPTY_ARTICLE' => $noText,
            'NOT_TEXT' => $noText,
            'IMPOSSIBLE_RULES' => $refused,
            'INVALID_SETTING' => $refused,
            'OVERLOADED' => __('Headsmith is busy. Try again in a moment.', 'headsmith'),
            'ARTICLE_TOO_LARGE' => __('The article is too long for Headsmith.', 'headsmith'),
            'MALFORMED_REQUEST' => __('Your text is empty, or too long for Headsmith.', 'headsmith'),
            'UNSUPPORTED_LANGUAGE' => __('Headsmith is not set up to write in this language.', 'headsmith'),
        ];
        $reason = $error->get_error_code();
        return new WP_Error($reason, $messages[$reason] ?? $down, ['status' => isset($messages[$reason]) ? 422 : 503]);
    }
}
