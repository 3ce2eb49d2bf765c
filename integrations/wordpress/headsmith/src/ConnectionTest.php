<?php

namespace Headsmith;

/** Tries the saved settings against Headsmith. */
final class ConnectionTest
{
    /** Each result is a kind of notice and its message. */
    public static function run(): array
    {
        return [self::suggestions(), self::picks()];
    }

    /** Checking a headline tries the token, the brand and the slot, and stores nothing. */
    private static function suggestions(): array
    {
        $checked = Api::generator('/v1/check', [
            'article' => ['body' => 'This is a test.', 'brand' => Settings::get('brand')],
            'headline' => 'A test',
            'slot' => Settings::get('slot'),
            'skip_scores' => true,
        ]);
        if (is_wp_error($checked)) {
            return ['error', __('Suggestions do not work.', 'headsmith') . ' ' . Messages::forAdministrator($checked)];
        }
        return ['success', __('Suggestions work. Model:', 'headsmith') . " {$checked['model_version']}"];
    }

    private static function picks(): array
    {
        $answer = Api::record([]);
        if (is_wp_error($answer)) {
            return ['error', __('Picks cannot be recorded.', 'headsmith') . ' ' . Messages::forAdministrator($answer)];
        }
        Outbox::send(true);
        return ['success', __('Picks can be recorded.', 'headsmith')];
    }
}
